#include "platform/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace twinrun {

Fd::~Fd() {
  if (fd_ >= 0) close(fd_);
}

absl::Status FileError(std::string_view action, const fs::path& path) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", action, " ", path.string()));
}

absl::StatusOr<Fd> OpenFile(const fs::path& path, int flags, int mode) {
  const int fd = open(path.c_str(), flags | O_CLOEXEC, mode);
  if (fd < 0) return FileError("open", path);
  return Fd(fd);
}

absl::StatusOr<std::string> ReadAt(const Fd& file, const fs::path& path, int64_t offset,
                                   size_t limit) {
  std::string bytes;
  // Files under /proc have no size to ask for, so the buffer grows until a read comes back empty.
  for (size_t have = 0; have < limit;) {
    bytes.resize(std::min(limit, std::max<size_t>(2 * have, 64 << 10)));
    const ssize_t got = pread(file.get(), &bytes[have], bytes.size() - have, offset + have);
    if (got < 0 && errno != EINTR) return FileError("read", path);
    have += std::max<ssize_t>(got, 0);
    bytes.resize(have);
    if (got == 0) break;
  }
  return bytes;
}

absl::StatusOr<std::string> ReadFile(const fs::path& path, int64_t offset, size_t limit) {
  ABSL_ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY));
  return ReadAt(file, path, offset, limit);
}

absl::Status WriteAt(const Fd& file, const fs::path& path, int64_t offset, std::string_view bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t put = pwrite(file.get(), &bytes[done], bytes.size() - done, offset + done);
    if (put < 0 && errno != EINTR) return FileError("write", path);
    done += std::max<ssize_t>(put, 0);
  }
  return absl::OkStatus();
}

absl::Status WriteFile(const fs::path& path, std::string_view bytes) {
  std::string part = path.string() + ".XXXXXX";
  const Fd file(mkostemp(part.data(), O_CLOEXEC));
  if (file.get() < 0) return FileError("create", path);
  absl::Status status = WriteAt(file, path, 0, bytes);
  if (status.ok() && rename(part.c_str(), path.c_str()) != 0) status = FileError("replace", path);
  if (!status.ok()) unlink(part.c_str());
  return status;
}

absl::Status MakeFolders(const fs::path& path) {
  std::error_code ignored;
  if (path.empty() || fs::is_directory(path, ignored)) return absl::OkStatus();
  if (path.has_relative_path()) ABSL_RETURN_IF_ERROR(MakeFolders(path.parent_path()));
  if (mkdir(path.c_str(), 0700) == 0) return absl::OkStatus();
  absl::Status error = FileError("create the folder", path);
  return fs::is_directory(path, ignored) ? absl::OkStatus() : error;
}

absl::StatusOr<std::vector<std::string>> ListFolder(const fs::path& path) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  errno = error.value();
  if (error) return FileError("list", path);
  std::ranges::sort(names);
  return names;
}

void RemoveTree(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(fs::symlink_status(path, ignored))) {
    chmod(path.c_str(), 0700);
    for (const std::string& name : ListFolder(path).value_or(std::vector<std::string>())) {
      RemoveTree(path / name);
    }
  }
  fs::remove(path, ignored);
}

bool IsWithin(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_normal().lexically_relative(folder.lexically_normal());
  return !relative.empty() && *relative.begin() != "..";
}

absl::StatusOr<Fd> TryLock(const fs::path& path) {
  ABSL_ASSIGN_OR_RETURN(Fd file, OpenFile(path, O_RDWR | O_CREAT));
  if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
  if (errno == EWOULDBLOCK) return absl::UnavailableError(path.string() + " is locked");
  return absl::FailedPreconditionError(FileError("lock", path).message());
}

absl::StatusOr<TemporaryFolder> TemporaryFolder::In(const fs::path& parent,
                                                    std::string_view prefix) {
  ABSL_RETURN_IF_ERROR(MakeFolders(parent));
  std::error_code error;
  const fs::path real = fs::canonical(parent, error);
  std::string path = (error ? parent : real) / absl::StrCat(prefix, "XXXXXX");
  if (mkdtemp(path.data()) == nullptr) return FileError("create a folder in", parent);
  return TemporaryFolder(path);
}

absl::StatusOr<TemporaryFolder> TemporaryFolder::Short() {
  constexpr size_t kLongestParent = 40;
  const char* given = std::getenv("TMPDIR");
  std::error_code error;
  const std::string parent = fs::canonical(given == nullptr ? "/tmp" : given, error);
  const bool usable =
      !error && parent.size() <= kLongestParent && parent.find_first_of(" :%?#") == parent.npos;
  return In(usable ? parent : "/tmp", "twinrun-");
}

TemporaryFolder::~TemporaryFolder() {
  if (!path_.empty()) RemoveTree(path_);
}

}  // namespace twinrun
