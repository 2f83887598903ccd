// The commands that give a stored report: `show` and `compare`.

#ifndef CLIENT_COMMANDS_SHOW_H_
#define CLIENT_COMMANDS_SHOW_H_

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/api/client.h"
#include "client/cli/command_line.h"

namespace twinrun {

absl::Status Show(Client& client, const CommandLine& line, const std::string& job);
absl::StatusOr<ExitCode> Compare(Client& client, const CommandLine& line);

// `show --open` with no shared server: opens the URL, and waits for Ctrl-C.
void ShowInBrowser(const std::string& url);
// `show --open` with a shared server: saves the report under `home`, and opens that file.
absl::Status OpenSavedReport(Client& client, const std::string& job, const fs::path& home);

}  // namespace twinrun

#endif  // CLIENT_COMMANDS_SHOW_H_
