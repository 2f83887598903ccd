// Which of a machine's GPUs a run can have.

#ifndef AUDIT_JOB_GPUS_H_
#define AUDIT_JOB_GPUS_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "twinrun/v1/fingerprint.pb.h"
#include "twinrun/v1/spec.pb.h"

namespace twinrun {

// Picks the first `count` GPUs of one model, less `taken` UUIDs. An empty `model` means any.
std::optional<std::vector<const v1::Gpu*>> PickGpus(const v1::Machine& machine, int count,
                                                    std::string_view model,
                                                    std::span<const std::string> taken);

// Returns an error if the machine could not give a run of the spec its GPUs even when idle.
absl::Status CheckGpus(const v1::JobSpec& spec, const v1::Machine& machine);

// Returns a text such as "2 NVIDIA L4, 1 NVIDIA T4", or "none".
std::string DescribeGpus(const v1::Machine& machine);

}  // namespace twinrun

#endif  // AUDIT_JOB_GPUS_H_
