// Runs the user's command as a shell would, with a second process beside it that follows it.
//
// The process that the user started does nothing but wait, since a shell or Slurm would take its
// end for that of the training. All that can fail is done by the follower.

#ifndef CLIENT_RECORD_IN_PLACE_H_
#define CLIENT_RECORD_IN_PLACE_H_

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "platform/files.h"

namespace twinrun {

// The follower's link to the waiting process. Its calls still return if that has been killed.
class Waiter {
 public:
  explicit Waiter(Fd socket) : socket_(std::move(socket)) {}

  // Has the command started with these further variables. Returns its process, if there is one.
  std::optional<pid_t> Start(const std::map<std::string, std::string>& variables);
  // Waits up to that long for the command to end.
  void Wait(absl::Duration timeout);
  // Has a note printed. Notes that follow Start wait until the command has ended.
  void Tell(std::string_view note);

  // The command's status as `wait` gives it, once it has ended.
  std::optional<int> status() const { return status_; }
  // The waiting process is gone, so no status will come.
  bool is_gone() const { return is_gone_; }
  // The command's program could not be run.
  bool failed_to_start() const { return failed_to_start_; }

 private:
  Fd socket_;
  std::optional<int> status_;
  bool is_gone_ = false;
  bool failed_to_start_ = false;
};

// What to run in the user's folder.
struct InPlace {
  std::vector<std::string> words;
  // If set, it is called in place of those, with the follower's variables as NAME=VALUE. It returns
  // the exit code.
  std::function<int(const std::vector<std::string>& variables)> instead = nullptr;
};

// Calls `follow` in a new process, and ends this one as the command ends. If `follow` returns or
// dies before it calls Start, the command runs all the same. No thread may have been started.
[[noreturn]] void RunInPlace(const InPlace& command, absl::FunctionRef<void(Waiter&)> follow);

}  // namespace twinrun

#endif  // CLIENT_RECORD_IN_PLACE_H_
