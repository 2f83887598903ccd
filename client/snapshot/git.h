// Asks git about a folder. Where there is no git or no repository, it gives nothing.

#ifndef CLIENT_SNAPSHOT_GIT_H_
#define CLIENT_SNAPSHOT_GIT_H_

#include <optional>
#include <string>
#include <vector>

#include "platform/files.h"

namespace twinrun {

std::string GitCommit(const fs::path& folder);

// The files and whole folders below it that git ignores, by their relative paths. It also gives
// nothing if git ignores the folder itself.
std::optional<std::vector<std::string>> GitIgnored(const fs::path& folder);

}  // namespace twinrun

#endif  // CLIENT_SNAPSHOT_GIT_H_
