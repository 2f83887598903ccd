// The commands that administer a server: `token`, `log`, `delete` and `gc`.

#ifndef CLIENT_COMMANDS_ADMIN_H_
#define CLIENT_COMMANDS_ADMIN_H_

#include "absl/status/statusor.h"
#include "client/api/client.h"
#include "client/cli/command_line.h"

namespace twinrun {

absl::StatusOr<ExitCode> ManageTokens(Client& client, const CommandLine& line);

// Checks the whole hash chain itself rather than trust the server. Exits with 1 if it is broken.
absl::StatusOr<ExitCode> ShowAuditLog(Client& client, const CommandLine& line);

absl::StatusOr<ExitCode> DeleteJob(Client& client, const CommandLine& line);
absl::StatusOr<ExitCode> CollectGarbage(Client& client, const CommandLine& line);

}  // namespace twinrun

#endif  // CLIENT_COMMANDS_ADMIN_H_
