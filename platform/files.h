// Files and folders, with errors that name the path.

#ifndef PLATFORM_FILES_H_
#define PLATFORM_FILES_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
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

// Returns errno as a status with the message "cannot ACTION PATH: REASON".
absl::Status FileError(std::string_view action, const fs::path& path);

// `flags` are those of open. The descriptor is closed on exec.
absl::StatusOr<Fd> OpenFile(const fs::path& path, int flags, int mode = 0600);

// Reads `limit` bytes from `offset`, or fewer if the file ends first. `path` is for error messages.
absl::StatusOr<std::string> ReadAt(const Fd& file, const fs::path& path, int64_t offset,
                                   size_t limit);
absl::StatusOr<std::string> ReadFile(const fs::path& path, int64_t offset = 0,
                                     size_t limit = SIZE_MAX);

absl::Status WriteAt(const Fd& file, const fs::path& path, int64_t offset, std::string_view bytes);

// Creates or replaces the file. A reader sees the old contents or the new, never a part.
absl::Status WriteFile(const fs::path& path, std::string_view bytes);

// Creates the folder and its missing parents, open to their owner alone.
absl::Status MakeFolders(const fs::path& path);

// Makes the folder's new entries outlast a power cut.
absl::Status SyncFolder(const fs::path& path);

absl::Status MakeLink(const fs::path& target, const fs::path& path);

// Visits each entry of a folder, in no particular order. The type is regular, directory, symlink or
// unknown. This is much quicker than calling stat on each entry.
absl::Status ForEachEntry(const fs::path& folder,
                          absl::FunctionRef<void(std::string_view name, fs::file_type type)> visit);

// Calls back with each regular file at any depth. It follows no link, and passes over what it
// cannot list.
void ForEachFileBelow(const fs::path& folder, absl::FunctionRef<void(const fs::path&)> visit);

// The names in a folder, sorted.
absl::StatusOr<std::vector<std::string>> ListFolder(const fs::path& path);

// Removes as much of a tree as it can, read-only folders included. It follows no link.
void RemoveTree(const fs::path& path);

// Whether `path` is `folder` or lies below it, going by their names alone.
bool IsWithin(const fs::path& path, const fs::path& folder);

// Splits at the last slash. With no slash, the first part is empty.
std::pair<std::string_view, std::string_view> SplitPath(std::string_view path);

// Makes the path absolute, resolves the links in the part that exists, and drops a trailing slash.
fs::path RealPath(const fs::path& path);

// Takes an exclusive lock, which holds until the descriptor is closed or the process dies.
// UNAVAILABLE if another holds it.
absl::StatusOr<Fd> TryLock(const fs::path& path);

// Whether the folder is on BeeGFS, where by default no kind of lock holds between machines.
bool MayHaveLocalLocks(const fs::path& folder);

// A new private folder, which is removed with this object.
class TemporaryFolder {
 public:
  // Creates a folder named by the prefix and random characters. Its path contains no links.
  static absl::StatusOr<TemporaryFolder> In(const fs::path& parent, std::string_view prefix);
  // Creates a folder named by the prefix and the lowest number that is free.
  static absl::StatusOr<TemporaryFolder> Numbered(const fs::path& parent, std::string_view prefix);
  static absl::StatusOr<TemporaryFolder> Short() { return In(ShortParent(), "twinrun-"); }
  // Returns TMPDIR if it is short enough for a socket's path and has no character that would break
  // a list such as LD_PRELOAD, and otherwise /tmp.
  static fs::path ShortParent();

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
