// The functions of libc that put a file in place without opening it, which only a record notes.

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>

#include "recorder/preload/file_use.h"
#include "recorder/preload/hook.h"

namespace {

using twinrun::preload::FileEvent;

template <typename Call>
int Placing(int at, const char* path, FileEvent how, Call call) {
  const bool is_new = twinrun::preload::IsNewPath(at, path);
  const int result = call();
  if (result == 0) twinrun::preload::AfterWrite(at, path, is_new, how);
  return result;
}

}  // namespace

TWINRUN_HOOK int rename(const char* from, const char* to) noexcept {
  return Placing(AT_FDCWD, to, FileEvent::kMoved, [&] { return TWINRUN_REAL(rename)(from, to); });
}

TWINRUN_HOOK int renameat(int from_at, const char* from, int at, const char* to) noexcept {
  return Placing(at, to, FileEvent::kMoved,
                 [&] { return TWINRUN_REAL(renameat)(from_at, from, at, to); });
}

// An older glibc has no function for this call.
TWINRUN_HOOK int renameat2(int from_at, const char* from, int at, const char* to,
                           unsigned flags) noexcept {
  return Placing(at, to, FileEvent::kMoved, [&] {
    return static_cast<int>(syscall(SYS_renameat2, from_at, from, at, to, flags));
  });
}

TWINRUN_HOOK int link(const char* from, const char* to) noexcept {
  return Placing(AT_FDCWD, to, FileEvent::kMoved, [&] { return TWINRUN_REAL(link)(from, to); });
}

TWINRUN_HOOK int linkat(int from_at, const char* from, int at, const char* to, int flags) noexcept {
  return Placing(at, to, FileEvent::kMoved,
                 [&] { return TWINRUN_REAL(linkat)(from_at, from, at, to, flags); });
}

TWINRUN_HOOK int symlink(const char* target, const char* path) noexcept {
  return Placing(AT_FDCWD, path, FileEvent::kCreated,
                 [&] { return TWINRUN_REAL(symlink)(target, path); });
}

TWINRUN_HOOK int symlinkat(const char* target, int at, const char* path) noexcept {
  return Placing(at, path, FileEvent::kCreated,
                 [&] { return TWINRUN_REAL(symlinkat)(target, at, path); });
}

TWINRUN_HOOK int mkdirat(int at, const char* path, mode_t mode) noexcept {
  return Placing(at, path, FileEvent::kCreated,
                 [&] { return TWINRUN_REAL(mkdirat)(at, path, mode); });
}
