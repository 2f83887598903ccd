// `twinrun verify`, which needs no server, home, torch or network.

#ifndef CLIENT_VERIFY_H_
#define CLIENT_VERIFY_H_

#include <string>

#include "absl/status/statusor.h"
#include "client/command_line.h"

namespace twinrun {

absl::StatusOr<ExitCode> VerifyExport(const CommandLine& line);

}  // namespace twinrun

#endif  // CLIENT_VERIFY_H_
