// Notes each process of a run that fails, since a pipeline or a parent may hide the failure.

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

#include "recorder/preload/hook.h"
#include "recorder/preload/notes.h"

namespace twinrun::preload {
namespace {

pid_t WaitAndNote(pid_t pid, int* status, int options, rusage* usage) {
  int own = 0;
  const pid_t ended = TWINRUN_REAL(wait4)(pid, &own, options, usage);
  if (ended <= 0) return ended;
  if (status != nullptr) *status = own;
  if (WIFEXITED(own) || WIFSIGNALED(own)) NoteFailure(ended, own);
  return ended;
}

[[gnu::constructor]] void WatchOwnExit() {
  // The wait inside `system` bypasses these hooks, so each process also reports its own exit.
  on_exit([](int code, void*) { NoteFailure(getpid(), W_EXITCODE(code & 0xff, 0)); }, nullptr);
  // This looks wait4 up early: shells wait inside a signal handler, where a lookup is not safe.
  const KeepErrno keep;
  WaitAndNote(getpid(), nullptr, WNOHANG, nullptr);
}

}  // namespace
}  // namespace twinrun::preload

TWINRUN_HOOK pid_t wait4(pid_t pid, int* status, int options, rusage* usage) noexcept {
  return twinrun::preload::WaitAndNote(pid, status, options, usage);
}

TWINRUN_HOOK pid_t wait3(int* status, int options, rusage* usage) noexcept {
  return twinrun::preload::WaitAndNote(-1, status, options, usage);
}

TWINRUN_HOOK pid_t waitpid(pid_t pid, int* status, int options) {
  return twinrun::preload::WaitAndNote(pid, status, options, nullptr);
}

TWINRUN_HOOK pid_t wait(int* status) {
  return twinrun::preload::WaitAndNote(-1, status, 0, nullptr);
}
