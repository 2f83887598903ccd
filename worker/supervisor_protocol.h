// How the worker talks to twinrun-supervisor, which stands between it and a run's command so that
// the run's processes and folders go even when the worker is killed.
//
// Usage: twinrun-supervisor LOG_FOLDER FOLDER_TO_REMOVE...
//
// The two share a socket. The worker sends the launch: its size as 8 bytes, and then the working
// folder, the number of arguments, the arguments and the environment, each followed by a NUL. Any
// later byte ends the command's processes. When the socket closes, the folders are removed too.

#ifndef WORKER_SUPERVISOR_PROTOCOL_H_
#define WORKER_SUPERVISOR_PROTOCOL_H_

#include <cstdint>

namespace twinrun {

inline constexpr int kSupervisorSocket = 3;

// What the supervisor sends.
struct SupervisorEvent {
  enum Kind : int32_t {
    // `value` is errno.
    kNotStarted,
    // `value` is the command's status, as from wait.
    kExited,
    // No process is left, and the logs are complete.
    kAllGone,
  };
  Kind kind;
  int32_t value;
};

}  // namespace twinrun

#endif  // WORKER_SUPERVISOR_PROTOCOL_H_
