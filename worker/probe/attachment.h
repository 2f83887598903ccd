// Fills a probe's folder, and sets the variables by which a command's processes load the probe.

#ifndef WORKER_PROBE_ATTACHMENT_H_
#define WORKER_PROBE_ATTACHMENT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "platform/files.h"
#include "twinrun/v1/probe.pb.h"
#include "worker/process/process.h"

namespace twinrun {

struct Attachment {
  // The probe's folder, which must exist, as the caller sees it and as the run does.
  fs::path folder;
  fs::path folder_in_run;
  // twinrun's installation as the run sees it. The path must hold no colon and no space.
  fs::path library;
  // Further variables to put back into any program that the run starts without them.
  std::vector<std::string> kept_variables = {};
  // Whether to note the paths that the run looks for and does not find.
  bool logs_misses = false;
  // Whether the run may use no GPUs but those in its CUDA_VISIBLE_DEVICES.
  bool keeps_to_gpus = false;
  // The command that each task of srun's is put under, or nothing.
  std::vector<std::string> task_supervisor = {};
};

// Also sets the variables of the plan's profile, and returns those of its settings that the
// environment had already.
absl::StatusOr<std::vector<v1::Setting>> AttachProbe(v1::ProbeConfig config,
                                                     const Attachment& attachment,
                                                     Environment& environment);

// Whether AttachProbe sets that variable.
bool IsSetWithProbe(std::string_view name, const v1::RunPlan& plan);

// Tells the probe, at any time, which step to stop after.
absl::Status SetStopStep(const fs::path& folder, int64_t step);

}  // namespace twinrun

#endif  // WORKER_PROBE_ATTACHMENT_H_
