// A worker's side of a record whose command runs on workers, and writes to a spool that they share.

#ifndef WORKER_RECORD_LAUNCHED_PART_H_
#define WORKER_RECORD_LAUNCHED_PART_H_

#include "absl/status/status.h"
#include "twinrun/v1/worker_service.pb.h"
#include "worker/process/process.h"

namespace twinrun {

// Checks that this worker can reach the job's folder and the spool that `environment` names. Node 0
// also notes its machine there.
absl::Status JoinLaunchedPart(const v1::Assignment& assignment, const v1::Machine& machine,
                              const Environment& environment);

}  // namespace twinrun

#endif  // WORKER_RECORD_LAUNCHED_PART_H_
