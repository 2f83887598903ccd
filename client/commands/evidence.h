// The commands that make evidence: `export`, `sign` and `key`.

#ifndef CLIENT_COMMANDS_EVIDENCE_H_
#define CLIENT_COMMANDS_EVIDENCE_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/api/client.h"
#include "client/cli/command_line.h"

namespace twinrun {

absl::Status ExportJob(Client& client, const CommandLine& line, const std::string& job);

// Adds the sign-off that `line` asks for, if any. Returns the envelope of each one in the export.
absl::StatusOr<std::vector<std::string>> SignExport(const CommandLine& line);
absl::Status RecordSignOffs(Client& client, const std::vector<std::string>& envelopes);

// `key create`, which makes a person's own signing key.
absl::Status CreateKey(const CommandLine& line);
// `key show` and `key rotate`, which act on the service's signing keys.
absl::Status ManageServiceKeys(Client& client, const CommandLine& line);

}  // namespace twinrun

#endif  // CLIENT_COMMANDS_EVIDENCE_H_
