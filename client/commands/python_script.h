// Runs the parts of `twinrun` that are written in Python, since they need the user's packages.

#ifndef CLIENT_COMMANDS_PYTHON_SCRIPT_H_
#define CLIENT_COMMANDS_PYTHON_SCRIPT_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/command_line.h"
#include "platform/files.h"

namespace twinrun {

// `installation` is PREFIX/lib/twinrun, and `script` is relative to it. Uses --python, or else
// twinrun's own Python, or python3. If that cannot be started, the error ends with `advice`.
absl::StatusOr<ExitCode> RunPythonScript(const CommandLine& line, const fs::path& installation,
                                         const std::string& script,
                                         std::vector<std::string> arguments,
                                         std::string_view advice);

absl::StatusOr<ExitCode> RunDemo(const CommandLine& line, const fs::path& installation);
absl::StatusOr<ExitCode> RunSelftest(const CommandLine& line, const fs::path& installation);

}  // namespace twinrun

#endif  // CLIENT_COMMANDS_PYTHON_SCRIPT_H_
