// The command `twinrun recheck`.

#ifndef CLIENT_COMMANDS_RECHECK_H_
#define CLIENT_COMMANDS_RECHECK_H_

#include "absl/status/statusor.h"
#include "client/api/client.h"
#include "client/cli/command_line.h"

namespace twinrun {

// Checks the flags, and finds the record: the one that is named, the newest, or a copy of an
// export's that is made for the current folder.
absl::StatusOr<v1::RecheckJobRequest> ReadRecheck(Client& client, const CommandLine& line);

// Starts the recheck and follows it to its verdict. Ctrl-C cancels it.
absl::StatusOr<ExitCode> RunRecheck(Client& client, const CommandLine& line,
                                    const v1::RecheckJobRequest& request);

}  // namespace twinrun

#endif  // CLIENT_COMMANDS_RECHECK_H_
