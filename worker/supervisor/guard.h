// Protects the user's files where a run can have no view. The kernel stops each of the run's
// threads at any call of changing_calls.h, and the guard lets it go on or fails it. Should the
// guard die, the kernel ends the run.

#ifndef WORKER_SUPERVISOR_GUARD_H_
#define WORKER_SUPERVISOR_GUARD_H_

#include <sys/types.h>

#include <filesystem>
#include <set>
#include <vector>

namespace twinrun {

// Only the thread that called Trace may call OnStop, as ptrace requires.
class Guard {
 public:
  // A run may change only what is at or below the `writable` paths, which hold no links. Refusals
  // are added to `file_log`, in the form of recorder/preload/file_log.h.
  Guard(std::vector<std::filesystem::path> writable, std::filesystem::path file_log)
      : writable_(std::move(writable)), file_log_(std::move(file_log)) {}
  Guard(const Guard&) = delete;
  // Removes what the run has left in /dev/shm.
  ~Guard();

  // Starts tracing a child, and all that it will start. It throws std::system_error.
  static void Trace(pid_t child);
  // The child calls this once it is traced, to install the filter. It throws std::system_error.
  void RestrictSelf() const;

  // Handles a thread that wait has reported as stopped with that status, and resumes it.
  void OnStop(pid_t thread, int status);

 private:
  class Call;

  // These return 0 if the call may go on, and otherwise the errno that it is to fail with.
  int Judge(const Call& call);
  int RequireWritable(const std::filesystem::path& path, const char* verb);
  bool IsWritable(const std::filesystem::path& path);

  std::vector<std::filesystem::path> writable_;
  std::filesystem::path file_log_;
  // The entries of /dev/shm that the run has made.
  std::set<std::filesystem::path> shared_memory_;
};

}  // namespace twinrun

#endif  // WORKER_SUPERVISOR_GUARD_H_
