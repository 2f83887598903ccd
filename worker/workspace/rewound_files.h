// Shows a run the files as a part of a record found them, and gives it a window's saved state.

#ifndef WORKER_WORKSPACE_REWOUND_FILES_H_
#define WORKER_WORKSPACE_REWOUND_FILES_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "twinrun/v1/worker_service.pb.h"
#include "worker/workspace/workspace.h"

namespace twinrun {

// Carries out the plan's Rewind, if it has one, in a workspace that has been filled. It writes only
// the run's own files. The error for a missing or changed file starts with "the record needs".
absl::Status RewindFiles(const v1::Assignment& assignment, const Workspace& workspace,
                         const fs::path& probe_folder, absl::FunctionRef<bool()> wanted);

}  // namespace twinrun

#endif  // WORKER_WORKSPACE_REWOUND_FILES_H_
