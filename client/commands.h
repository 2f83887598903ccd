// What each command of `twinrun` does, given a client.

#ifndef CLIENT_COMMANDS_H_
#define CLIENT_COMMANDS_H_

#include "absl/status/statusor.h"
#include "client/client.h"
#include "client/command_line.h"
#include "platform/files.h"

namespace twinrun {

struct JobToSubmit {
  v1::JobSpec spec;
  // Where its command is to run.
  fs::path folder;
};

// The job of `check` or `submit`, checked before anything is started.
absl::StatusOr<JobToSubmit> ReadJob(const CommandLine& line);

// Submits the job and, unless it is to be detached, follows it to its verdict. Ctrl-C cancels it.
absl::StatusOr<ExitCode> RunJob(Client& client, const CommandLine& line, JobToSubmit job,
                                const fs::path& home);

// list, show, watch, logs, cancel and workers.
absl::StatusOr<ExitCode> RunQuery(Client& client, const CommandLine& line);

}  // namespace twinrun

#endif  // CLIENT_COMMANDS_H_
