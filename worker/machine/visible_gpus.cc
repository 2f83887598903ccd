#include "worker/machine/visible_gpus.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace twinrun {
namespace {

std::vector<v1::Gpu> Usable(const PhysicalGpu& gpu) {
  return gpu.is_split ? gpu.instances : std::vector{gpu.whole};
}

// A prefix of a UUID names a GPU, provided that only one UUID starts with it.
std::vector<v1::Gpu> WithUuid(const std::vector<PhysicalGpu>& installed, std::string_view start) {
  std::vector<v1::Gpu> found;
  int matches = 0;
  for (const PhysicalGpu& gpu : installed) {
    if (gpu.whole.uuid().starts_with(start)) {
      found = Usable(gpu);
      ++matches;
    }
    for (const v1::Gpu& instance : gpu.instances) {
      if (!instance.uuid().starts_with(start)) continue;
      found = {instance};
      ++matches;
    }
  }
  if (matches != 1) found.clear();
  return found;
}

}  // namespace

absl::StatusOr<std::vector<v1::Gpu>> VisibleGpus(const std::vector<PhysicalGpu>& installed,
                                                 const Environment& environment) {
  std::vector<v1::Gpu> visible;
  const auto list = environment.find("CUDA_VISIBLE_DEVICES");
  if (list == environment.end()) {
    for (const PhysicalGpu& gpu : installed)
      std::ranges::copy(Usable(gpu), std::back_inserter(visible));
    return visible;
  }
  const auto order = environment.find("CUDA_DEVICE_ORDER");
  const bool by_address = (order != environment.end() && order->second == "PCI_BUS_ID") ||
                          std::ranges::all_of(installed, [&](const PhysicalGpu& gpu) {
                            return gpu.whole.name() == installed[0].whole.name();
                          });
  for (std::string_view item : absl::StrSplit(list->second, ',')) {
    item = absl::StripAsciiWhitespace(item);
    std::vector<v1::Gpu> named;
    if (item.starts_with("GPU-") || item.starts_with("MIG-")) {
      named = WithUuid(installed, item);
    } else if (size_t index = 0; absl::SimpleAtoi(item, &index) && index < installed.size()) {
      if (!by_address) {
        return absl::FailedPreconditionError(
            "Its GPUs are of several models, which CUDA numbers by speed. Put UUIDs in "
            "CUDA_VISIBLE_DEVICES, or set CUDA_DEVICE_ORDER=PCI_BUS_ID.");
      }
      named = Usable(installed[index]);
    }
    // CUDA ends the list at the first item that names nothing, and refuses one with a repeat.
    if (named.empty()) break;
    for (const v1::Gpu& gpu : named) {
      if (std::ranges::count(visible, gpu.uuid(), &v1::Gpu::uuid) > 0) {
        return absl::InvalidArgumentError(
            "CUDA_VISIBLE_DEVICES names a GPU twice. Name each once.");
      }
      visible.push_back(gpu);
    }
  }
  return visible;
}

}  // namespace twinrun
