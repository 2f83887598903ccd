// A run's command and all the processes that it starts, under a supervisor.

#ifndef WORKER_PROCESS_H_
#define WORKER_PROCESS_H_

#include <sys/types.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "platform/files.h"
#include "worker/process_tree.h"

namespace twinrun {

using Environment = std::map<std::string, std::string>;

// Not thread-safe.
class Process {
 public:
  // Starts the supervisor, which will write the files stdout and stderr in `log_folder`. It ends
  // the processes and removes `folders` when this object goes, or this process dies.
  static absl::StatusOr<std::unique_ptr<Process>> Prepare(const fs::path& supervisor,
                                                          const fs::path& log_folder,
                                                          const std::vector<fs::path>& folders);
  ~Process();

  absl::Status Launch(const fs::path& folder, const std::vector<std::string>& command,
                      const Environment& environment);
  // Returns early if there is news.
  void Wait(absl::Duration timeout);
  void KillAll();

  std::vector<Descendant> Members() const { return Descendants(supervisor_); }
  // The errno of a command that could not be run, or 0.
  int start_error() const { return start_error_; }
  // As from wait, once the command itself has ended.
  std::optional<int> status() const { return status_; }
  bool all_gone() const { return all_gone_; }

 private:
  Process(pid_t supervisor, Fd socket) : supervisor_(supervisor), socket_(std::move(socket)) {}

  pid_t supervisor_;
  Fd socket_;
  int start_error_ = 0;
  std::optional<int> status_;
  bool all_gone_ = false;
};

}  // namespace twinrun

#endif  // WORKER_PROCESS_H_
