// The functions of libc that can change a file, each passed by the guard.

#include <fcntl.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "recorder/preload/guard.h"
#include "recorder/preload/hook.h"

namespace {

using twinrun::preload::AfterOpen;
using twinrun::preload::AfterRename;
using twinrun::preload::MayOpen;
using twinrun::preload::MayUnlink;

int Open(int at, const char* path, int flags, mode_t mode) {
  if (!MayOpen(at, path, flags)) return -1;
  const int fd = TWINRUN_REAL(openat)(at, path, flags, mode);
  AfterOpen(fd, path, flags);
  return fd;
}

int Open(int at, const char* path, int flags, va_list rest) {
  const bool has_mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  return Open(at, path, flags, has_mode ? va_arg(rest, mode_t) : mode_t{0});
}

// The flags of open that matter to the guard.
int FlagsOf(const char* mode) {
  const int exclusive = std::strchr(mode, 'x') != nullptr ? O_EXCL : 0;
  if (mode[0] == 'w') return O_WRONLY | O_TRUNC | exclusive;
  if (mode[0] == 'a') return O_WRONLY | O_APPEND;
  return std::strchr(mode, '+') != nullptr ? O_RDWR : O_RDONLY;
}

template <typename Opener>
FILE* OpenStream(const char* path, const char* mode, Opener open) {
  if (path == nullptr) return open();
  if (!MayOpen(AT_FDCWD, path, FlagsOf(mode))) return nullptr;
  FILE* file = open();
  if (file != nullptr) AfterOpen(fileno(file), path, FlagsOf(mode));
  return file;
}

template <typename Renamer>
int Rename(int from_at, const char* from, int to_at, const char* to, Renamer rename) {
  if (!MayUnlink(from_at, from, "rename") || !MayUnlink(to_at, to, "overwrite")) return -1;
  const int result = rename();
  if (result == 0) AfterRename(to_at, to);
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

// What _FORTIFY_SOURCE turns some calls of open and openat into.
// NOLINTBEGIN(bugprone-reserved-identifier)
TWINRUN_HOOK int __open_2(const char* path, int flags) { return Open(AT_FDCWD, path, flags, 0U); }
TWINRUN_HOOK int __openat_2(int at, const char* path, int flags) {
  return Open(at, path, flags, 0U);
}
TWINRUN_HOOK [[gnu::alias("__open_2")]] int __open64_2(const char*, int);
TWINRUN_HOOK [[gnu::alias("__openat_2")]] int __openat64_2(int, const char*, int);
// NOLINTEND(bugprone-reserved-identifier)

TWINRUN_HOOK int creat(const char* path, mode_t mode) {
  return Open(AT_FDCWD, path, O_CREAT | O_WRONLY | O_TRUNC, mode);
}

TWINRUN_HOOK FILE* fopen(const char* path, const char* mode) {
  return OpenStream(path, mode, [&] { return TWINRUN_REAL(fopen)(path, mode); });
}

TWINRUN_HOOK FILE* freopen(const char* path, const char* mode, FILE* file) {
  return OpenStream(path, mode, [&] { return TWINRUN_REAL(freopen)(path, mode, file); });
}

TWINRUN_HOOK int truncate(const char* path, off_t size) noexcept {
  return MayOpen(AT_FDCWD, path, O_TRUNC) ? TWINRUN_REAL(truncate)(path, size) : -1;
}

// On a 64-bit system these are the same functions under other names.
TWINRUN_HOOK [[gnu::alias("open")]] int open64(const char*, int, ...);
TWINRUN_HOOK [[gnu::alias("openat")]] int openat64(int, const char*, int, ...);
TWINRUN_HOOK [[gnu::alias("creat")]] int creat64(const char*, mode_t);
TWINRUN_HOOK [[gnu::alias("fopen")]] FILE* fopen64(const char*, const char*);
TWINRUN_HOOK [[gnu::alias("freopen")]] FILE* freopen64(const char*, const char*, FILE*);
TWINRUN_HOOK [[gnu::alias("truncate")]] int truncate64(const char*, off64_t) noexcept;

TWINRUN_HOOK int rename(const char* from, const char* to) noexcept {
  return Rename(AT_FDCWD, from, AT_FDCWD, to, [&] { return TWINRUN_REAL(rename)(from, to); });
}

TWINRUN_HOOK int renameat(int from_at, const char* from, int to_at, const char* to) noexcept {
  return Rename(from_at, from, to_at, to,
                [&] { return TWINRUN_REAL(renameat)(from_at, from, to_at, to); });
}

TWINRUN_HOOK int renameat2(int from_at, const char* from, int to_at, const char* to,
                           unsigned flags) noexcept {
  return Rename(from_at, from, to_at, to,
                [&] { return TWINRUN_REAL(renameat2)(from_at, from, to_at, to, flags); });
}

TWINRUN_HOOK int unlink(const char* path) noexcept {
  return MayUnlink(AT_FDCWD, path, "delete") ? TWINRUN_REAL(unlink)(path) : -1;
}

TWINRUN_HOOK int unlinkat(int at, const char* path, int flags) noexcept {
  return MayUnlink(at, path, "delete") ? TWINRUN_REAL(unlinkat)(at, path, flags) : -1;
}

TWINRUN_HOOK int remove(const char* path) noexcept {
  return MayUnlink(AT_FDCWD, path, "delete") ? TWINRUN_REAL(remove)(path) : -1;
}

TWINRUN_HOOK int rmdir(const char* path) noexcept {
  return MayUnlink(AT_FDCWD, path, "delete") ? TWINRUN_REAL(rmdir)(path) : -1;
}
