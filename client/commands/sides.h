// Looks up what the sides of a diff name: stored runs, git revisions and kinds of worker.

#ifndef CLIENT_COMMANDS_SIDES_H_
#define CLIENT_COMMANDS_SIDES_H_

#include <vector>

#include "absl/status/statusor.h"
#include "client/api/client.h"
#include "platform/files.h"

namespace twinrun {

// Like SendSnapshot, for a diff. Sides that name stored runs get those runs' commands in `spec`.
absl::StatusOr<v1::Source> SendSides(Client& client, const fs::path& folder,
                                     const std::vector<fs::path>& own, bool is_local,
                                     v1::JobSpec& spec);

}  // namespace twinrun

#endif  // CLIENT_COMMANDS_SIDES_H_
