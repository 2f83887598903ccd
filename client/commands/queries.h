// The commands that act on existing jobs.

#ifndef CLIENT_COMMANDS_QUERIES_H_
#define CLIENT_COMMANDS_QUERIES_H_

#include <string>

#include "absl/status/statusor.h"
#include "client/api/client.h"
#include "client/cli/command_line.h"

namespace twinrun {

// Returns the job id on the command line, or else the id of the newest job.
absl::StatusOr<std::string> JobOrNewest(Client& client, const CommandLine& line);

// Runs list, show, watch, logs, cancel, workers, compare or history.
absl::StatusOr<ExitCode> RunQuery(Client& client, const CommandLine& line);

}  // namespace twinrun

#endif  // CLIENT_COMMANDS_QUERIES_H_
