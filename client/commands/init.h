// `twinrun init`.

#ifndef CLIENT_COMMANDS_INIT_H_
#define CLIENT_COMMANDS_INIT_H_

#include "absl/status/status.h"
#include "client/cli/command_line.h"

namespace twinrun {

// Writes a starter spec, but never overwrites a file. With --schema, prints the schema instead.
absl::Status InitSpec(const CommandLine& line);

}  // namespace twinrun

#endif  // CLIENT_COMMANDS_INIT_H_
