// Applies a patch to a run's own copy of the job's files.

#ifndef WORKER_WORKSPACE_PATCHED_FILES_H_
#define WORKER_WORKSPACE_PATCHED_FILES_H_

#include "absl/status/status.h"
#include "twinrun/v1/run.pb.h"
#include "worker/workspace/workspace.h"

namespace twinrun {

// Call it after Fill and before the first launch. It changes only files that the snapshot stores,
// so never one of the user's, and gives FAILED_PRECONDITION for any other.
absl::Status PatchFiles(const v1::RunPlan& plan, const Workspace& workspace);

}  // namespace twinrun

#endif  // WORKER_WORKSPACE_PATCHED_FILES_H_
