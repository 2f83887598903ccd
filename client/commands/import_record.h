// Copies the record of an export into a server, so that a reviewer can recheck it.

#ifndef CLIENT_COMMANDS_IMPORT_RECORD_H_
#define CLIENT_COMMANDS_IMPORT_RECORD_H_

#include <string>

#include "absl/status/statusor.h"
#include "client/api/client.h"
#include "platform/files.h"

namespace twinrun {

// The export must be intact. The current folder stands for the one that the command ran in, and
// gives the files that the record lists. Returns the new job, which has ended and has no rechecks.
absl::StatusOr<std::string> ImportRecord(Client& client, const fs::path& path);

}  // namespace twinrun

#endif  // CLIENT_COMMANDS_IMPORT_RECORD_H_
