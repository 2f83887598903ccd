// Starts a child under a protection that needs no view.

#ifndef WORKER_SUPERVISOR_RESTRAINT_H_
#define WORKER_SUPERVISOR_RESTRAINT_H_

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <system_error>
#include <vector>

#include "worker/supervisor/guard.h"
#include "worker/supervisor/protocol.h"

namespace twinrun {

class Restraint {
 public:
  // Only `writable` may be changed. With a view or no protection, it restrains nothing.
  Restraint(Protection protection, std::vector<std::filesystem::path> writable,
            const std::filesystem::path& file_log);

  // Calls `become`, which does not return, in a new child. If the child cannot be restrained, it
  // calls `give_up` there instead. It throws std::system_error.
  pid_t Start(const std::function<void()>& become,
              const std::function<void(const std::system_error&)>& give_up) const;

  // Handles a thread that wait has reported as stopped.
  void OnStop(pid_t thread, int status) {
    if (guard_) guard_->OnStop(thread, status);
  }

 private:
  Protection protection_;
  std::vector<std::filesystem::path> writable_;
  std::optional<Guard> guard_;
};

// Empties a folder. It resets modes, since overlayfs or a run may leave folders that deny entry.
void EmptyFolder(const std::filesystem::path& path);

}  // namespace twinrun

#endif  // WORKER_SUPERVISOR_RESTRAINT_H_
