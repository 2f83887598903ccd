// The worker: asks a server for runs, and carries them out.

#ifndef WORKER_WORKER_H_
#define WORKER_WORKER_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "platform/files.h"
#include "platform/net/address.h"
#include "twinrun/v1/fingerprint.pb.h"

namespace twinrun {

// It works on its own thread until it is destroyed, which ends its runs and hands them back.
class Worker {
 public:
  struct Options {
    Endpoint server;
    // Runs get their folders under it.
    fs::path home;
    // How many runs it takes at once. 0 means one for each GPU, or 1 if there is none.
    int slots = 0;
    // If set, runs get this process's whole environment, and all of its GPUs unless they ask for a
    // number. That is right only for the user's own jobs.
    bool is_local = false;
    // If not empty, it takes one run of this job and stops. It stops too if there is none for it.
    std::string one_run_of = {};
    // Where a run's other nodes reach this machine. If it is empty, FindOwnAddress picks one.
    std::string address = {};
    // This is called on the worker's thread with news, such as a run taken or a server lost.
    std::function<void(std::string_view)> log = [](std::string_view) {};
    // This is called on that thread when the worker has no runs and will take no more: with OK if
    // it has drained or is done, and otherwise with the error, such as a refused token.
    std::function<void(absl::Status)> stopped = [](const absl::Status&) {};
  };

  static absl::StatusOr<std::unique_ptr<Worker>> Start(Options options);
  virtual ~Worker() = default;

  virtual const v1::Machine& machine() const = 0;

  // Lets the runs that it holds finish, and takes no more.
  virtual void Drain() = 0;
};

// A batch script runs on one node of its allocation. If there are more, this becomes an srun that
// starts the same worker on each, and returns only if that fails.
absl::Status SpreadOverAllocation(const std::string& token);

}  // namespace twinrun

#endif  // WORKER_WORKER_H_
