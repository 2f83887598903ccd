#include "recorder/preload/guard.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <string_view>

#include "recorder/preload/hook.h"
#include "recorder/preload/notes.h"
#include "recorder/preload/settings.h"

namespace twinrun::preload {
namespace {

// The absolute path of an open file, with links resolved. Empty if it has none.
class RealPath {
 public:
  explicit RealPath(int fd) {
    char link[32];
    std::snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    const ssize_t size = readlink(link, text_, sizeof text_ - 1);
    text_[size > 0 && text_[0] == '/' ? size : 0] = '\0';
  }
  const char* c_str() const { return text_; }

 private:
  char text_[PATH_MAX];
};

struct FileFacts {
  mode_t mode = 0;
  int64_t created_ns = 0;
  int64_t modified_ns = 0;
};

int64_t Nanoseconds(int64_t seconds, int64_t nanoseconds) {
  return seconds * 1'000'000'000 + nanoseconds;
}

FileFacts Examine(int fd) {
  struct statx file = {};
  if (statx(fd, "", AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME, &file) !=
      0) {
    return {};
  }
  // Where the file system keeps no time of birth, the last change of status is the next best.
  const bool has_birth = (file.stx_mask & STATX_BTIME) != 0 && file.stx_btime.tv_sec != 0;
  const statx_timestamp created = has_birth ? file.stx_btime : file.stx_ctime;
  return {.mode = file.stx_mode,
          .created_ns = Nanoseconds(created.tv_sec, created.tv_nsec),
          .modified_ns = Nanoseconds(file.stx_mtime.tv_sec, file.stx_mtime.tv_nsec)};
}

bool IsUnder(std::string_view path, Tag tag) {
  return AnySetting(tag, [&](std::string_view folder) {
    return path.starts_with(folder) &&
           (path.size() == folder.size() || path[folder.size()] == '/' || folder == "/");
  });
}

// Whether the file is none of the run's own, no cache, and not one that the user gave up.
bool IsUsers(std::string_view path) {
  if (path.empty() || IsUnder(path, Tag::kPrivate) || IsUnder(path, Tag::kAllowed)) return false;
  if (path.find("/__pycache__") != std::string_view::npos) return false;
  return IsUnder(path, Tag::kProtected) || !IsUnder(path, Tag::kCache);
}

bool IsCheckpointName(std::string_view path) {
  for (const char* suffix : {".pt", ".pth", ".ckpt", ".safetensors", ".keras", ".pth.tar"}) {
    if (path.ends_with(suffix)) return true;
  }
  return false;
}

// Opens a file only to ask about it.
int OpenPath(int at, const char* path, int flags) {
  return static_cast<int>(syscall(SYS_openat, at, path, O_PATH | O_CLOEXEC | flags));
}

bool Writes(int flags) { return (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC) != 0; }

// Refuses if the path names something of the user's that is older than the job.
bool MayChange(int at, const char* path, int path_flags, const char* verb) {
  if (Settings().empty()) return true;
  {
    const KeepErrno keep;
    const int fd = OpenPath(at, path, path_flags);
    if (fd < 0) return true;
    const FileFacts file = Examine(fd);
    const RealPath real(fd);
    close(fd);
    const bool holds_data = S_ISREG(file.mode) || (path_flags == O_NOFOLLOW &&
                                                   (S_ISDIR(file.mode) || S_ISLNK(file.mode)));
    if (!holds_data || file.created_ns > SettingNumber(Tag::kJobStart) || !IsUsers(real.c_str())) {
      return true;
    }
    WriteNote(Note::kWriteRefused, real.c_str(), verb);
    dprintf(STDERR_FILENO, "twinrun: refused to %s %s, which was there before the job\n", verb,
            real.c_str());
  }
  errno = EACCES;
  return false;
}

}  // namespace

bool MayOpen(int at, const char* path, int flags) {
  const bool only_appends = (flags & O_APPEND) != 0 && (flags & O_TRUNC) == 0;
  if (!Writes(flags) || only_appends || (flags & O_EXCL) != 0) return true;
  return MayChange(at, path, 0, "overwrite");
}

bool MayUnlink(int at, const char* path, const char* verb) {
  return MayChange(at, path, O_NOFOLLOW, verb);
}

void AfterOpen(int fd, const char* path, int flags) {
  if (fd < 0 || Settings().empty() || (flags & O_DIRECTORY) != 0) return;
  const KeepErrno keep;
  const FileFacts file = Examine(fd);
  if (!S_ISREG(file.mode)) return;
  const bool older_than_run = file.modified_ns < SettingNumber(Tag::kRunStart);
  if (Writes(flags)) {
    const RealPath real(fd);
    if (IsUsers(real.c_str())) WriteNote(Note::kOutsideWrite, real.c_str());
  } else if (older_than_run && file.modified_ns > SettingNumber(Tag::kJobStart)) {
    const RealPath real(fd);
    if (IsUsers(real.c_str())) WriteNote(Note::kSharedRead, real.c_str());
  } else if (older_than_run && IsCheckpointName(path)) {
    const RealPath real(fd);
    if (IsUnder(real.c_str(), Tag::kPrivate)) WriteNote(Note::kCheckpointRead, real.c_str());
  }
}

void AfterRename(int at, const char* path) {
  const KeepErrno keep;
  const int fd = OpenPath(at, path, O_NOFOLLOW);
  if (fd < 0) return;
  AfterOpen(fd, path, O_WRONLY);
  close(fd);
}

}  // namespace twinrun::preload
