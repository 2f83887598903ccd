// Which of the installed GPUs CUDA would show a process, by its environment.

#ifndef WORKER_MACHINE_VISIBLE_GPUS_H_
#define WORKER_MACHINE_VISIBLE_GPUS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "worker/machine/nvml.h"
#include "worker/process/process.h"

namespace twinrun {

// Fails where CUDA_VISIBLE_DEVICES has numbers whose meaning only CUDA knows.
absl::StatusOr<std::vector<v1::Gpu>> VisibleGpus(const std::vector<PhysicalGpu>& installed,
                                                 const Environment& environment);

}  // namespace twinrun

#endif  // WORKER_MACHINE_VISIBLE_GPUS_H_
