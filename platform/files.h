// Files and folders, with errors that name the path.

#ifndef PLATFORM_FILES_H_
#define PLATFORM_FILES_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace twinrun {

namespace fs = std::filesystem;

// Owns a file descriptor.
class Fd {
 public:
  explicit Fd(int fd = -1) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }

 private:
  int fd_;
};

// "cannot `action` `path`: " and what errno says.
absl::Status FileError(std::string_view action, const fs::path& path);

// `flags` are those of open. The descriptor is closed on exec.
absl::StatusOr<Fd> OpenFile(const fs::path& path, int flags, int mode = 0600);

// Up to `limit` bytes from `offset`: fewer only at the end of the file.
absl::StatusOr<std::string> ReadAt(const Fd& file, const fs::path& path, int64_t offset,
                                   size_t limit);
absl::StatusOr<std::string> ReadFile(const fs::path& path, int64_t offset = 0,
                                     size_t limit = SIZE_MAX);

absl::Status WriteAt(const Fd& file, const fs::path& path, int64_t offset, std::string_view bytes);

// Creates or replaces the file. A reader sees the old contents or the new, never a part.
absl::Status WriteFile(const fs::path& path, std::string_view bytes);

// Creates the folder and its missing parents, open to their owner alone.
absl::Status MakeFolders(const fs::path& path);

// The names in a folder, sorted.
absl::StatusOr<std::vector<std::string>> ListFolder(const fs::path& path);

// Removes as much of a tree as it can, read-only folders included. It follows no link.
void RemoveTree(const fs::path& path);

// Whether `path` is `folder` or lies below it, going by their names alone.
bool IsWithin(const fs::path& path, const fs::path& folder);

// Takes an exclusive lock, which holds until the descriptor is closed or the process dies.
// UNAVAILABLE if another holds it.
absl::StatusOr<Fd> TryLock(const fs::path& path);

// A new private folder, which is removed with this object.
class TemporaryFolder {
 public:
  // Its path has no links in it.
  static absl::StatusOr<TemporaryFolder> In(const fs::path& parent, std::string_view prefix);
  // Under TMPDIR if that is short and plain enough to hold sockets and to stand in a list such as
  // LD_PRELOAD, and otherwise under /tmp.
  static absl::StatusOr<TemporaryFolder> Short();

  TemporaryFolder(TemporaryFolder&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  TemporaryFolder& operator=(TemporaryFolder&&) = delete;
  ~TemporaryFolder();

  const fs::path& path() const { return path_; }

 private:
  explicit TemporaryFolder(fs::path path) : path_(std::move(path)) {}
  fs::path path_;
};

}  // namespace twinrun

#endif  // PLATFORM_FILES_H_
