#include "worker/supervisor/restraint.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "worker/supervisor/changing_calls.h"
#include "worker/supervisor/checked.h"
#include "worker/supervisor/landlock.h"

namespace twinrun {

Restraint::Restraint(Protection protection, std::vector<std::filesystem::path> writable,
                     const std::filesystem::path& file_log)
    : protection_(protection), writable_(std::move(writable)) {
  if (protection == Protection::kGuard) guard_.emplace(writable_, file_log);
}

pid_t Restraint::Start(const std::function<void()>& become,
                       const std::function<void(const std::system_error&)>& give_up) const {
  std::array<int, 2> traced = {};
  Checked(pipe2(traced.data(), O_CLOEXEC), "starting the command");
  const pid_t child = Checked(fork(), "starting the command");
  if (child == 0) {
    close(traced[1]);
    if (char byte = 0; read(traced[0], &byte, 1) != 1) _exit(127);
    try {
      if (guard_) guard_->RestrictSelf();
      if (protection_ == Protection::kLandlock) {
        LimitWritesTo(writable_);
        FilterChangingCalls(SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO | EPERM);
      }
    } catch (const std::system_error& error) {
      give_up(error);
      _exit(127);
    }
    become();
  }
  if (guard_) Guard::Trace(child);
  Checked(write(traced[1], "", 1), "starting the command");
  for (const int end : traced) close(end);
  return child;
}

void EmptyFolder(const std::filesystem::path& path) {
  std::error_code error;
  if (!std::filesystem::is_directory(std::filesystem::symlink_status(path, error))) return;
  chmod(path.c_str(), 0700);
  for (std::filesystem::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    EmptyFolder(entry->path());
    std::remove(entry->path().c_str());
  }
}

}  // namespace twinrun
