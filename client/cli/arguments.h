// Reads the arguments of `twinrun`.

#ifndef CLIENT_CLI_ARGUMENTS_H_
#define CLIENT_CLI_ARGUMENTS_H_

#include <string>
#include <variant>
#include <vector>

#include "client/cli/command_line.h"

namespace twinrun {

// For --help, --version or a usage error, prints the message and returns the code to exit with.
std::variant<CommandLine, ExitCode> ParseCommandLine(std::vector<std::string> words);

}  // namespace twinrun

#endif  // CLIENT_CLI_ARGUMENTS_H_
