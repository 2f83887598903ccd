// The commands that look at jobs which are there already.

#ifndef CLIENT_COMMANDS_QUERIES_H_
#define CLIENT_COMMANDS_QUERIES_H_

#include <string>

#include "absl/status/statusor.h"
#include "client/api/client.h"
#include "client/cli/command_line.h"

namespace twinrun {

// The id on the command line, or else the newest job's.
absl::StatusOr<std::string> JobOrNewest(Client& client, const CommandLine& line);

// list, show, watch, logs, cancel, workers, compare and history.
absl::StatusOr<ExitCode> RunQuery(Client& client, const CommandLine& line);

}  // namespace twinrun

#endif  // CLIENT_COMMANDS_QUERIES_H_
