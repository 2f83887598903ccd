#include "audit/job/gpus.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "platform/text.h"

namespace twinrun {

std::optional<std::vector<const v1::Gpu*>> PickGpus(const v1::Machine& machine, int count,
                                                    std::string_view model,
                                                    std::span<const std::string> taken) {
  if (count == 0) return std::vector<const v1::Gpu*>();
  std::map<std::string, std::vector<const v1::Gpu*>> free;
  for (const v1::Gpu& gpu : machine.gpus()) {
    if ((!model.empty() && gpu.name() != model) || std::ranges::count(taken, gpu.uuid()) > 0)
      continue;
    // CUDA shows a process only one MIG instance, whatever it is given.
    if (count > 1 && gpu.uuid().starts_with("MIG-")) continue;
    std::vector<const v1::Gpu*>& alike = free[gpu.name()];
    alike.push_back(&gpu);
    if (std::ssize(alike) == count) return alike;
  }
  return std::nullopt;
}

absl::Status CheckGpus(const v1::JobSpec& spec, const v1::Machine& machine) {
  const int count = spec.gpus() * std::max(spec.nodes(), 1);
  if (PickGpus(machine, count, "", {})) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the job needs ", Counted(count, "GPU"), count > 1 ? " of one model" : "",
      ", and this machine offers ", DescribeGpus(machine), ". ",
      machine.gpu_problem().empty()
          ? "Lower gpus, check CUDA_VISIBLE_DEVICES, or send it to a server with --server."
          : machine.gpu_problem()));
}

std::string DescribeGpus(const v1::Machine& machine) {
  std::map<std::string, int> counts;
  for (const v1::Gpu& gpu : machine.gpus()) ++counts[gpu.name()];
  if (counts.empty()) return "none";
  return absl::StrJoin(counts, ", ", [](std::string* out, const auto& model) {
    absl::StrAppend(out, model.second, " ", model.first);
  });
}

}  // namespace twinrun
