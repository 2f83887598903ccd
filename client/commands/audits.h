// The commands that start runs.

#ifndef CLIENT_COMMANDS_AUDITS_H_
#define CLIENT_COMMANDS_AUDITS_H_

#include <optional>

#include "absl/status/statusor.h"
#include "client/api/client.h"
#include "client/cli/command_line.h"
#include "platform/files.h"
#include "twinrun/v1/baseline.pb.h"

namespace twinrun {

struct JobToSubmit {
  v1::JobSpec spec;
  // The folder in which the command runs.
  fs::path folder;
  // Set if the spec names a baseline to check against.
  std::optional<v1::Baseline> baseline;
};

// Sets the fields of the spec that the command line gives.
absl::Status SetFlags(const CommandLine& line, v1::JobSpec& spec);

// Removes an earlier JUnit report, so that it is not taken for this command's if the command fails.
absl::Status PrepareJunit(const fs::path& path);

// Builds and validates the job of an audit command or of `submit`, before anything is started.
absl::StatusOr<JobToSubmit> ReadJob(const CommandLine& line);

// Submits the job and, unless it is to be detached, follows it to its verdict. Ctrl-C cancels it.
absl::StatusOr<ExitCode> RunJob(Client& client, const CommandLine& line, JobToSubmit job,
                                const fs::path& home);

// For `seeds --add`: JobToExtend finds the job, and AddSeeds adds to it and follows it to its end.
absl::StatusOr<v1::Job> JobToExtend(Client& client, const CommandLine& line);
absl::StatusOr<ExitCode> AddSeeds(Client& client, const CommandLine& line, const v1::Job& job);

}  // namespace twinrun

#endif  // CLIENT_COMMANDS_AUDITS_H_
