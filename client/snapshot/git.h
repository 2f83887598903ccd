// Asks git about a folder. The answers are empty if git or the repository is missing.

#ifndef CLIENT_SNAPSHOT_GIT_H_
#define CLIENT_SNAPSHOT_GIT_H_

#include <optional>
#include <string>
#include <vector>

#include "platform/files.h"

namespace twinrun {

std::string GitCommit(const fs::path& folder);

// Returns the relative paths of the files and whole folders below `folder` that git ignores.
// Returns nullopt if git ignores `folder` itself.
std::optional<std::vector<std::string>> GitIgnored(const fs::path& folder);

}  // namespace twinrun

#endif  // CLIENT_SNAPSHOT_GIT_H_
