// A run's command and all the processes that it starts, under a supervisor.

#ifndef WORKER_PROCESS_PROCESS_H_
#define WORKER_PROCESS_PROCESS_H_

#include <sys/types.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "platform/files.h"
#include "worker/supervisor/process_tree.h"
#include "worker/supervisor/protocol.h"

namespace twinrun {

using Environment = std::map<std::string, std::string>;

// It owns the supervisor process, which runs one command at a time. Not thread-safe.
class Process {
 public:
  // Starts the supervisor, with the arguments of supervisor/protocol.h. It ends the processes and
  // removes the two folders when this object goes, or this process dies.
  static absl::StatusOr<std::unique_ptr<Process>> Prepare(const fs::path& supervisor,
                                                          Protection protection,
                                                          const fs::path& top,
                                                          const fs::path& scratch,
                                                          const std::vector<fs::path>& writable);
  ~Process();

  // After an earlier command, this may be called only once all_gone() is true.
  absl::Status Launch(const fs::path& folder, const std::vector<std::string>& command,
                      const Environment& environment);
  // Waits for one event from the supervisor, which updates what the accessors below return.
  void Wait(absl::Duration timeout);
  void KillAll();

  std::vector<Descendant> Members() const { return Descendants(supervisor_); }
  // The errno of a command that could not be run, or 0.
  int start_error() const { return start_error_; }
  // Whether nothing was started, since the files could not be protected.
  bool unprotected() const { return unprotected_; }
  // After a launch, this is the folder under which the worker finds the run's file system.
  const fs::path& root() const { return root_; }
  // The command's status as wait gives it, once the command itself has ended.
  std::optional<int> status() const { return status_; }
  bool all_gone() const { return all_gone_; }

 private:
  Process(pid_t supervisor, Fd socket) : supervisor_(supervisor), socket_(std::move(socket)) {}

  absl::Status Send(std::string message);

  pid_t supervisor_;
  Fd socket_;
  fs::path root_ = "/";
  int start_error_ = 0;
  bool unprotected_ = false;
  std::optional<int> status_;
  bool killed_ = false;
  bool all_gone_ = false;
};

}  // namespace twinrun

#endif  // WORKER_PROCESS_PROCESS_H_
