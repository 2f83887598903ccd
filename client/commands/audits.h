// The commands that start runs.

#ifndef CLIENT_COMMANDS_AUDITS_H_
#define CLIENT_COMMANDS_AUDITS_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/api/client.h"
#include "client/cli/command_line.h"
#include "platform/files.h"
#include "twinrun/v1/baseline.pb.h"

namespace twinrun {

struct JobToSubmit {
  v1::JobSpec spec;
  // Where its command is to run.
  fs::path folder;
  // If the spec names one to check against.
  std::optional<v1::Baseline> baseline;
};

// The job of an audit's command or of `submit`, checked before anything is started.
absl::StatusOr<JobToSubmit> ReadJob(const CommandLine& line);

// Submits the job and, unless it is to be detached, follows it to its verdict. Ctrl-C cancels it.
absl::StatusOr<ExitCode> RunJob(Client& client, const CommandLine& line, JobToSubmit job,
                                const fs::path& home);

// The job of `seeds --add`, and then that command.
absl::StatusOr<v1::Job> JobToExtend(Client& client, const CommandLine& line);
absl::StatusOr<ExitCode> AddSeeds(Client& client, const CommandLine& line, const v1::Job& job);

}  // namespace twinrun

#endif  // CLIENT_COMMANDS_AUDITS_H_
