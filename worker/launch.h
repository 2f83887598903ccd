// Works out how a run's command is started: its words, its environment, and the probe's files.

#ifndef WORKER_LAUNCH_H_
#define WORKER_LAUNCH_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "platform/files.h"
#include "twinrun/v1/worker_service.pb.h"
#include "worker/process.h"
#include "worker/run_folder.h"

namespace twinrun {

struct Launch {
  std::vector<std::string> command;
  Environment environment;
  // Settings of the profile that the environment had already.
  std::vector<v1::Setting> own_settings;
};

// Where the probe writes its traces and notes, and the supervisor the logs.
fs::path ProbeFolder(const fs::path& scratch);

// Fills the scratch folder, which is the run's own and has a short, plain path. `base` is the
// environment that the spec's is added to, and `run_start` when the run's first phase began.
absl::StatusOr<Launch> PrepareLaunch(const v1::Assignment& assignment, const RunFolder& run,
                                     const fs::path& scratch, const fs::path& installation,
                                     const Environment& base, absl::Time run_start);

// Tells the probe, at any time, which step to stop after.
absl::Status SetStopStep(const fs::path& scratch, int64_t step);

// All of this process's environment, or only what any program needs in order to run here.
Environment OwnEnvironment();
Environment MinimalEnvironment();

// The variables that a fingerprint records.
bool CanChangeBits(std::string_view variable);

}  // namespace twinrun

#endif  // WORKER_LAUNCH_H_
