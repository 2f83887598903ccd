#include "platform/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <memory>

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

absl::Status SyncFolder(const fs::path& path) {
  ABSL_ASSIGN_OR_RETURN(const Fd folder, OpenFile(path, O_RDONLY | O_DIRECTORY));
  return fsync(folder.get()) == 0 ? absl::OkStatus() : FileError("sync", path);
}

absl::Status MakeLink(const fs::path& target, const fs::path& path) {
  return symlink(target.c_str(), path.c_str()) == 0 ? absl::OkStatus()
                                                    : FileError("create the link", path);
}

absl::Status ForEachEntry(const fs::path& folder,
                          absl::FunctionRef<void(std::string_view, fs::file_type)> visit) {
  const std::unique_ptr<DIR, int (*)(DIR*)> open(opendir(folder.c_str()), closedir);
  if (!open) return FileError("list", folder);
  while (const dirent* entry = (errno = 0, readdir(open.get()))) {
    const std::string_view name = entry->d_name;
    if (name == "." || name == "..") continue;
    struct stat file = {};
    file.st_mode = DTTOIF(entry->d_type);
    // Some file systems do not report an entry's type.
    if (entry->d_type == DT_UNKNOWN)
      fstatat(dirfd(open.get()), entry->d_name, &file, AT_SYMLINK_NOFOLLOW);
    visit(name, S_ISREG(file.st_mode)   ? fs::file_type::regular
                : S_ISDIR(file.st_mode) ? fs::file_type::directory
                : S_ISLNK(file.st_mode) ? fs::file_type::symlink
                                        : fs::file_type::unknown);
  }
  return errno == 0 ? absl::OkStatus() : FileError("list", folder);
}

void ForEachFileBelow(const fs::path& folder, absl::FunctionRef<void(const fs::path&)> visit) {
  ForEachEntry(folder, [&](std::string_view name, fs::file_type type) {
    if (type == fs::file_type::directory) ForEachFileBelow(folder / name, visit);
    if (type == fs::file_type::regular) visit(folder / name);
  }).IgnoreError();
}

absl::StatusOr<std::vector<std::string>> ListFolder(const fs::path& path) {
  std::vector<std::string> names;
  ABSL_RETURN_IF_ERROR(
      ForEachEntry(path, [&](std::string_view name, fs::file_type) { names.emplace_back(name); }));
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

std::pair<std::string_view, std::string_view> SplitPath(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return {"", path};
  return {path.substr(0, slash), path.substr(slash + 1)};
}

fs::path RealPath(const fs::path& path) {
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  const fs::path real = fs::weakly_canonical(absolute, error);
  return ((error ? absolute : real) / "").lexically_normal().parent_path();
}

bool MayHaveLocalLocks(const fs::path& folder) {
  constexpr int kBeeGfs = 0x19830326;
  struct statfs system = {};
  return statfs(folder.c_str(), &system) == 0 && system.f_type == kBeeGfs;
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

absl::StatusOr<TemporaryFolder> TemporaryFolder::Numbered(const fs::path& parent,
                                                          std::string_view prefix) {
  ABSL_RETURN_IF_ERROR(MakeFolders(parent));
  for (int number = 1;; ++number) {
    const fs::path path = RealPath(parent) / absl::StrCat(prefix, number);
    if (mkdir(path.c_str(), 0700) == 0) return TemporaryFolder(path);
    if (errno != EEXIST) return FileError("create a folder in", parent);
  }
}

fs::path TemporaryFolder::ShortParent() {
  constexpr size_t kLongestParent = 40;
  const char* given = std::getenv("TMPDIR");
  std::error_code error;
  const std::string parent = fs::canonical(given == nullptr ? "/tmp" : given, error);
  const bool usable =
      !error && parent.size() <= kLongestParent && parent.find_first_of(" :%?#") == parent.npos;
  return usable ? parent : "/tmp";
}

TemporaryFolder::~TemporaryFolder() {
  if (!path_.empty()) RemoveTree(path_);
}

}  // namespace twinrun
