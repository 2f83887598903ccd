// How the worker talks to twinrun-supervisor, which stands between it and a run's command. The
// supervisor keeps the command from changing the user's files, and sees to it that the run's
// processes and folders go even when the worker is killed.
//
// Usage: twinrun-supervisor run PROTECTION TOP SCRATCH WRITABLE...
//        twinrun-supervisor try PROTECTION TOP
//        twinrun-supervisor task PROTECTION TOP SCRATCH HOST WRITABLE... -- PROGRAM ARGUMENTS...
//        twinrun-supervisor together (VARIABLES WORDS NAME=VALUE... WORD...)...
//
// TOP and SCRATCH are the run's own folders, and WRITABLE the paths that it may really change.
// `try` exits with 0 if this system can give that protection to a run in the empty folder TOP.
// slurm_task.h and together.h describe the last two.
//
// With `run`, the two share a socket. Each of the worker's messages is its size as 8 bytes, and
// then that many. An empty one ends the command's processes. Any other launches a command, once the
// last is all gone: it holds the working folder, the number of arguments, the arguments and the
// environment, each followed by a NUL. When the socket closes, TOP and SCRATCH are removed.

#ifndef WORKER_SUPERVISOR_PROTOCOL_H_
#define WORKER_SUPERVISOR_PROTOCOL_H_

#include <cstdint>

namespace twinrun {

inline constexpr int kSupervisorSocket = 3;

// How the kernel keeps a run from the user's files, best first. The value is the argument's letter.
enum class Protection : char {
  // The run sees the whole file system through a copy-on-write layer of its own.
  kView = 'v',
  // The run works in a copy of the folder. Each system call that would change anything else stops
  // at the supervisor, which refuses it.
  kGuard = 'g',
  // The same where no process may trace another. Landlock refuses the writes, and a run cannot set
  // the mode, owner or times of any file, since Landlock does not cover those.
  kLandlock = 'l',
  // The run works in a copy of the folder, and that is all. It is only for `--allow-write /`.
  kNone = 'n',
};

// With a view, this folder under TOP is the layer. What it holds at /a/b, the run sees at /a/b.
inline constexpr char kLayerFolder[] = "layer";
// Set to "y" on a folder of the layer, it hides all that the real folder holds.
inline constexpr char kOpaqueAttribute[] = "user.overlay.opaque";
// Where a run with a view sees SCRATCH.
inline constexpr char kScratchInView[] = "/tmp/twinrun-run";
// This folder is under SCRATCH. The supervisor writes the files stdout and stderr there.
inline constexpr char kProbeFolder[] = "probe";

// This file is in that folder if the run may have tasks of Slurm's. They end once it is not empty.
inline constexpr char kEndTasksFile[] = "end-tasks";

struct SupervisorEvent {
  enum Kind : int32_t {
    // A command is being started. It sees the same files as the process `value`.
    kLaunched,
    // The files could not be protected, so nothing was started. The run's stderr says why.
    kUnprotected,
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
