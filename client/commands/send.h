// `twinrun send`: hands a job to the script that talks to trackers.

#ifndef CLIENT_COMMANDS_SEND_H_
#define CLIENT_COMMANDS_SEND_H_

#include "absl/status/statusor.h"
#include "client/api/client.h"
#include "client/cli/command_line.h"
#include "platform/files.h"

namespace twinrun {

absl::StatusOr<ExitCode> SendToTracker(Client& client, const CommandLine& line,
                                       const fs::path& installation, const fs::path& home);

}  // namespace twinrun

#endif  // CLIENT_COMMANDS_SEND_H_
