// Describes the machine that a worker runs on, and the stack that a run used.

#ifndef WORKER_MACHINE_MACHINE_H_
#define WORKER_MACHINE_MACHINE_H_

#include <map>
#include <string>

#include "twinrun/v1/fingerprint.pb.h"
#include "worker/process/process.h"

namespace twinrun {

// The description lists the GPUs that a process with that environment would see.
v1::Machine DescribeMachine(const Environment& environment);

// Returns CUDA's number for each GPU's UUID, or nothing if any number would be in doubt.
std::map<std::string, int> GpuNumbers();

// Returns an empty id if the run never got as far as reporting its software.
std::string StackId(const v1::Fingerprint& fingerprint);

}  // namespace twinrun

#endif  // WORKER_MACHINE_MACHINE_H_
