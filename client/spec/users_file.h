// Reads or writes a file that the user has named.

#ifndef CLIENT_SPEC_USERS_FILE_H_
#define CLIENT_SPEC_USERS_FILE_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "platform/files.h"

namespace twinrun {

// One of up to 1 MiB, which may be a pipe.
absl::StatusOr<std::string> ReadUsersFile(const fs::path& path);

// Makes its folder. To be called before the work whose result it is to hold.
absl::Status PrepareUsersFile(const fs::path& path);

// Whole or not at all. A link is followed, and a file that is there keeps its permissions.
absl::Status WriteUsersFile(const fs::path& path, std::string_view bytes);

}  // namespace twinrun

#endif  // CLIENT_SPEC_USERS_FILE_H_
