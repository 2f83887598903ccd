// Finds the commit that a folder is checked out at.

#ifndef CLIENT_GIT_COMMIT_H_
#define CLIENT_GIT_COMMIT_H_

#include <string>

#include "platform/files.h"

namespace twinrun {

// Empty outside a repository, before its first commit, and where git is not installed.
std::string GitCommit(const fs::path& folder);

}  // namespace twinrun

#endif  // CLIENT_GIT_COMMIT_H_
