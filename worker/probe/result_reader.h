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
  // The environment of the run's command.
  Environment environment;
  // The files that the run has left, by the paths that the run sees.
  std::vector<fs::path> left;
};

// Writes a twinrun.v1.Results to the probe's folder, with `secrets` hidden. The reader sees the
// files as the run did, so the run's processes must all be gone. It is killed if `wanted` is false.
absl::Status ReadResultFiles(ReaderLaunch launch, const Workspace& workspace, Process& process,
                             const Secrets& secrets, absl::FunctionRef<bool()> wanted);

}  // namespace twinrun

#endif  // WORKER_PROBE_RESULT_READER_H_
