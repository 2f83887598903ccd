// Shows a run the GPUs that it was given.

#ifndef WORKER_MACHINE_GIVEN_GPUS_H_
#define WORKER_MACHINE_GIVEN_GPUS_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "twinrun/v1/fingerprint.pb.h"
#include "worker/process/process.h"

namespace twinrun {

// Returns the items of CUDA_VISIBLE_DEVICES for these UUIDs, or with none for all of the machine's.
// They are numbers where GpuNumbers has them, since DeepSpeed's launcher takes nothing else.
std::vector<std::string> GpuItems(
    const std::optional<google::protobuf::RepeatedPtrField<std::string>>& uuids,
    const v1::Machine& machine, const std::map<std::string, int>& numbers);

void ShowOnly(const std::vector<std::string>& items, Environment& environment);

}  // namespace twinrun

#endif  // WORKER_MACHINE_GIVEN_GPUS_H_
