// `twinrun verify`, which needs no server, home, torch or network.

#ifndef CLIENT_COMMANDS_VERIFY_H_
#define CLIENT_COMMANDS_VERIFY_H_

#include "absl/status/statusor.h"
#include "client/cli/command_line.h"

namespace twinrun {

absl::StatusOr<ExitCode> VerifyExport(const CommandLine& line);

}  // namespace twinrun

#endif  // CLIENT_COMMANDS_VERIFY_H_
