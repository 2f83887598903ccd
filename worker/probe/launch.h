// Works out how a run's command is started: its words, its environment, and the probe's files.

#ifndef WORKER_PROBE_LAUNCH_H_
#define WORKER_PROBE_LAUNCH_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "platform/files.h"
#include "twinrun/v1/worker_service.pb.h"
#include "worker/probe/probe_notes.h"
#include "worker/process/process.h"
#include "worker/workspace/workspace.h"

namespace twinrun {

struct Launch {
  std::vector<std::string> command;
  Environment environment;
  // Whether the run may use no GPUs but those in its CUDA_VISIBLE_DEVICES.
  bool keeps_to_gpus = false;
  // Settings of the profile that the environment had already.
  std::vector<v1::Setting> own_settings = {};
  // The names of the variables that the submitter had, and that the run lacks.
  std::vector<std::string> lacking_variables = {};
  // The lacking variables that the command, or a shell script that it names, uses and never sets.
  std::vector<std::string> lacked_by_shell = {};
};

// Where the probe writes its traces and notes, and the supervisor the logs.
fs::path ProbeFolder(const fs::path& scratch);

// These return the run's command line, and the variables that the worker and the job give it.
// `base` is the environment to which those variables are added.
std::vector<std::string> CommandOf(const v1::Assignment& assignment);
Environment EnvironmentOf(const v1::Assignment& assignment, Environment base);

// Fills the workspace's scratch folder for one phase, and adds the probe and the profile to the
// `given` launch.
absl::StatusOr<Launch> PrepareLaunch(const v1::Assignment& assignment, const Workspace& workspace,
                                     const fs::path& installation, Launch given);

// Notes what the launch shows of the run's settings and variables.
void NoteLaunch(const Launch& launch, ProbeNotes& notes, v1::Fingerprint& fingerprint);

// All of this process's environment, or only what any program needs in order to run here.
Environment OwnEnvironment();
Environment MinimalEnvironment();

// Whether the variable can change a run's numbers, so that the fingerprint records it.
bool CanChangeBits(std::string_view variable);

}  // namespace twinrun

#endif  // WORKER_PROBE_LAUNCH_H_
