// Reads or writes a file that the user has named.

#ifndef CLIENT_SPEC_USERS_FILE_H_
#define CLIENT_SPEC_USERS_FILE_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "platform/files.h"

namespace twinrun {

// Reads a file or a pipe of up to 1 MiB, and drops any UTF-8 byte order mark.
absl::StatusOr<std::string> ReadUsersFile(const fs::path& path);

// Creates the file's folder and checks that it is writable, so that a command can fail early.
absl::Status PrepareUsersFile(const fs::path& path);

// Writes the file atomically. A link is followed, and an existing file keeps its permissions.
absl::Status WriteUsersFile(const fs::path& path, std::string_view bytes);

}  // namespace twinrun

#endif  // CLIENT_SPEC_USERS_FILE_H_
