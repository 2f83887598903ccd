// Has a run's own Python read the files that the run has left, once it is over.

#ifndef WORKER_PROBE_RESULT_READER_H_
#define WORKER_PROBE_RESULT_READER_H_

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "platform/files.h"
#include "platform/secrets.h"
#include "worker/process/process.h"
#include "worker/workspace/workspace.h"

namespace twinrun {

struct ReaderLaunch {
  std::string python;
  // That of the run's command.
  Environment environment;
  // As the run sees them.
  std::vector<fs::path> left;
};

// Leaves a twinrun.v1.Results in the probe's folder, with `secrets` hidden. The reader sees the
// files as the run did, so the run's own processes must all be gone. It is ended once it is not
// `wanted`.
absl::Status ReadResultFiles(ReaderLaunch launch, const Workspace& workspace, Process& process,
                             const Secrets& secrets, absl::FunctionRef<bool()> wanted);

}  // namespace twinrun

#endif  // WORKER_PROBE_RESULT_READER_H_
