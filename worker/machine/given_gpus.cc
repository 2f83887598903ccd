#include "worker/machine/given_gpus.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace twinrun {

std::vector<std::string> GpuItems(
    const std::optional<google::protobuf::RepeatedPtrField<std::string>>& uuids,
    const v1::Machine& machine, const std::map<std::string, int>& numbers) {
  std::vector<std::string> items;
  if (uuids) items.assign(uuids->begin(), uuids->end());
  for (const v1::Gpu& gpu : machine.gpus()) {
    if (!uuids) items.push_back(gpu.uuid());
  }
  for (std::string& item : items) {
    if (numbers.contains(item)) item = absl::StrCat(numbers.at(item));
  }
  return items;
}

void ShowOnly(const std::vector<std::string>& items, Environment& environment) {
  environment["CUDA_VISIBLE_DEVICES"] = absl::StrJoin(items, ",");
  // NVML, which gave the numbers, counts in this order.
  if (!items.empty()) environment["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID";
}

}  // namespace twinrun
