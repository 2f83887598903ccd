// `twinrun token` and `twinrun log`.

#ifndef CLIENT_COMMANDS_ADMIN_H_
#define CLIENT_COMMANDS_ADMIN_H_

#include "absl/status/statusor.h"
#include "client/api/client.h"
#include "client/cli/command_line.h"

namespace twinrun {

absl::StatusOr<ExitCode> ManageTokens(Client& client, const CommandLine& line);

// Checks the whole chain here, so that it need not take the server's word. Exits with 1 if it is
// broken.
absl::StatusOr<ExitCode> ShowAuditLog(Client& client, const CommandLine& line);

absl::StatusOr<ExitCode> DeleteJob(Client& client, const CommandLine& line);
absl::StatusOr<ExitCode> CollectGarbage(Client& client, const CommandLine& line);

}  // namespace twinrun

#endif  // CLIENT_COMMANDS_ADMIN_H_
