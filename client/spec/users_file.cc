#include "client/spec/users_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <iostream>

#include "absl/status/status_macros.h"
#include "absl/strings/strip.h"

namespace twinrun {
namespace {

// Reading the umask changes it for a moment, so it is read before any thread starts.
const mode_t kUmask = []() noexcept {
  const mode_t mask = umask(0);
  umask(mask);
  return mask;
}();

}  // namespace

absl::StatusOr<std::string> ReadUsersFile(const fs::path& path) {
  constexpr size_t kLargest = size_t{1} << 20;
  // Reopening /dev/stdin fails for a socket or another user's pipe, so std::cin is used.
  const bool is_stdin = path == "/dev/stdin";
  std::ifstream file(is_stdin ? fs::path() : path);
  std::istream& stream = is_stdin ? std::cin : file;
  std::string text(kLargest + 1, '\0');
  text.resize(stream.read(text.data(), std::ssize(text)).gcount());
  if (!(is_stdin || file.is_open()) || stream.bad()) return FileError("read", path);
  if (text.size() > kLargest)
    return absl::InvalidArgumentError(path.string() + " is over the limit of 1 MiB");
  return std::string(absl::StripPrefix(text, "\xef\xbb\xbf"));
}

absl::Status PrepareUsersFile(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(fs::absolute(path, error), error);
  const fs::file_status kind = fs::status(path, error);
  if (real.empty() || !path.has_filename() || (fs::exists(kind) && !fs::is_regular_file(kind))) {
    return absl::InvalidArgumentError(path.string() +
                                      " is not a plain file. Give the name of one.");
  }
  fs::create_directories(real.parent_path(), error);
  return access(real.parent_path().c_str(), W_OK) == 0 ? absl::OkStatus()
                                                       : FileError("write", path);
}

absl::Status WriteUsersFile(const fs::path& path, std::string_view bytes) {
  ABSL_RETURN_IF_ERROR(PrepareUsersFile(path));
  std::error_code ignored;
  const fs::path real = fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  struct stat before = {};
  const mode_t mode = stat(real.c_str(), &before) == 0 ? before.st_mode & 0777 : 0666 & ~kUmask;
  ABSL_RETURN_IF_ERROR(WriteFile(real, bytes));
  return chmod(real.c_str(), mode) == 0 ? absl::OkStatus() : FileError("open up", path);
}

}  // namespace twinrun
