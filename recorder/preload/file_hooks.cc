// The functions of libc through which a run finds and reads files, each noted by file_use.h.

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "recorder/preload/file_use.h"
#include "recorder/preload/hook.h"

namespace {

using twinrun::preload::AfterFailedChange;
using twinrun::preload::AfterFailedLookup;
using twinrun::preload::AfterOpen;
using twinrun::preload::AfterWrite;
using twinrun::preload::FileEvent;
using twinrun::preload::IsNewPath;

bool IsLinkToItsNamesake(int at, const char* path) {
  char target[PATH_MAX] = {};
  return readlinkat(at, path, target, sizeof target - 1) > 0 && target[0] == '/' &&
         std::strcmp(basename(target), basename(path)) == 0;
}

// After an open for overwriting has failed, removes the file if it can be replaced instead, and
// returns whether it did. A view cannot copy a file whose group is not the user's primary one, and
// a run with no view has only links to large files.
bool RemoveIfInTheWay(int at, const char* path) {
  const twinrun::preload::KeepErrno keep;
  const bool is_in_the_way =
      errno == EOVERFLOW || (errno == EACCES && IsLinkToItsNamesake(at, path));
  return is_in_the_way && !twinrun::preload::IsRecord() && unlinkat(at, path, 0) == 0;
}

int Open(int at, const char* path, int flags, mode_t mode) {
  const bool is_new = (flags & O_CREAT) != 0 && IsNewPath(at, path);
  int fd = TWINRUN_REAL(openat)(at, path, flags, mode);
  if (fd < 0 && (flags & O_TRUNC) != 0 && (flags & O_CREAT) != 0 && RemoveIfInTheWay(at, path))
    fd = TWINRUN_REAL(openat)(at, path, flags, mode);
  AfterOpen(fd, at, path, flags);
  if (fd >= 0 && (flags & O_ACCMODE) != O_RDONLY && (flags & O_TMPFILE) != O_TMPFILE)
    AfterWrite(at, path, is_new,
               (flags & O_APPEND) != 0  ? FileEvent::kAppended
               : (flags & O_TRUNC) != 0 ? FileEvent::kEmptied
                                        : FileEvent::kUpdated);
  return fd;
}

int Open(int at, const char* path, int flags, va_list rest) {
  const bool has_mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  return Open(at, path, flags, has_mode ? va_arg(rest, mode_t) : mode_t{0});
}

int LookedUp(int result, int at, const char* path) {
  if (result != 0) AfterFailedLookup(at, path);
  return result;
}

}  // namespace

TWINRUN_HOOK int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int fd = Open(AT_FDCWD, path, flags, rest);
  va_end(rest);
  return fd;
}

TWINRUN_HOOK int openat(int at, const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int fd = Open(at, path, flags, rest);
  va_end(rest);
  return fd;
}

// _FORTIFY_SOURCE turns some calls of open and openat into these.
// NOLINTBEGIN(bugprone-reserved-identifier)
TWINRUN_HOOK int __open_2(const char* path, int flags) { return Open(AT_FDCWD, path, flags, 0U); }
TWINRUN_HOOK int __openat_2(int at, const char* path, int flags) {
  return Open(at, path, flags, 0U);
}
TWINRUN_HOOK [[gnu::alias("__open_2")]] int __open64_2(const char*, int);
TWINRUN_HOOK [[gnu::alias("__openat_2")]] int __openat64_2(int, const char*, int);
// NOLINTEND(bugprone-reserved-identifier)

TWINRUN_HOOK FILE* fopen(const char* path, const char* mode) {
  const bool is_new = mode[0] != 'r' && IsNewPath(AT_FDCWD, path);
  FILE* file = TWINRUN_REAL(fopen)(path, mode);
  if (file == nullptr && mode[0] == 'w' && RemoveIfInTheWay(AT_FDCWD, path))
    file = TWINRUN_REAL(fopen)(path, mode);
  const bool both = mode[0] != 'w' && std::strchr(mode, '+') != nullptr;
  const int flags = both ? O_RDWR : mode[0] == 'r' ? O_RDONLY : O_WRONLY;
  AfterOpen(file == nullptr ? -1 : fileno(file), AT_FDCWD, path, flags);
  if (file != nullptr && flags != O_RDONLY)
    AfterWrite(AT_FDCWD, path, is_new,
               mode[0] == 'a'   ? FileEvent::kAppended
               : mode[0] == 'w' ? FileEvent::kEmptied
                                : FileEvent::kUpdated);
  return file;
}

TWINRUN_HOOK DIR* opendir(const char* path) {
  DIR* folder = TWINRUN_REAL(opendir)(path);
  AfterOpen(folder == nullptr ? -1 : dirfd(folder), AT_FDCWD, path, O_RDONLY);
  return folder;
}

TWINRUN_HOOK int mkdir(const char* path, mode_t mode) noexcept {
  const int result = TWINRUN_REAL(mkdir)(path, mode);
  if (result != 0) AfterFailedChange(AT_FDCWD, path, "create");
  if (result == 0) AfterWrite(AT_FDCWD, path, /*is_new=*/true, FileEvent::kCreated);
  return result;
}

TWINRUN_HOOK int access(const char* path, int mode) noexcept {
  return LookedUp(TWINRUN_REAL(access)(path, mode), AT_FDCWD, path);
}

TWINRUN_HOOK int faccessat(int at, const char* path, int mode, int flags) noexcept {
  return LookedUp(TWINRUN_REAL(faccessat)(at, path, mode, flags), at, path);
}

// Programs that were built for glibc 2.33 or later call stat, and older ones __xstat.
// NOLINTBEGIN(bugprone-reserved-identifier)
TWINRUN_HOOK int stat(const char* path, void* file) {
  return LookedUp(TWINRUN_REAL(stat)(path, file), AT_FDCWD, path);
}

TWINRUN_HOOK int __xstat(int version, const char* path, void* file) {
  return LookedUp(TWINRUN_REAL(__xstat)(version, path, file), AT_FDCWD, path);
}

// On a 64-bit system these are the same functions under other names.
TWINRUN_HOOK [[gnu::alias("open")]] int open64(const char*, int, ...);
TWINRUN_HOOK [[gnu::alias("openat")]] int openat64(int, const char*, int, ...);
TWINRUN_HOOK [[gnu::alias("fopen")]] FILE* fopen64(const char*, const char*);
TWINRUN_HOOK [[gnu::alias("stat")]] int stat64(const char*, void*);
TWINRUN_HOOK [[gnu::alias("__xstat")]] int __xstat64(int, const char*, void*);
// NOLINTEND(bugprone-reserved-identifier)
