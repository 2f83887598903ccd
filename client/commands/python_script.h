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

// `installation` is PREFIX/lib/twinrun, and `script` is relative to it. The Python is that of
// --python, or else twinrun's own, or python3. `way_out` ends the error if it cannot be started.
absl::StatusOr<ExitCode> RunPythonScript(const CommandLine& line, const fs::path& installation,
                                         const std::string& script,
                                         std::vector<std::string> arguments,
                                         std::string_view way_out);

absl::StatusOr<ExitCode> RunDemo(const CommandLine& line, const fs::path& installation);
absl::StatusOr<ExitCode> RunSelftest(const CommandLine& line, const fs::path& installation);

}  // namespace twinrun

#endif  // CLIENT_COMMANDS_PYTHON_SCRIPT_H_
