// Stands between Slurm's daemon and a task of a run, on any node. It protects the user's files as
// the run's own supervisor does, tells the worker what it could not see for itself, and ends the
// task when the run ends. The run's folders are on a file system that the nodes share.

#ifndef WORKER_SUPERVISOR_SLURM_TASK_H_
#define WORKER_SUPERVISOR_SLURM_TASK_H_

#include <filesystem>
#include <string_view>
#include <vector>

#include "worker/supervisor/protocol.h"

namespace twinrun {

struct SlurmTask {
  Protection protection;
  std::filesystem::path scratch;
  // As ProbeConfig.host.
  std::string_view first_host;
  // The run's own folders are among these.
  std::vector<std::filesystem::path> writable;
  // The program's path, and then all of its arguments, with a null after them.
  char** command;
};

// Returns the task's exit code, or 0 if the run ended it. It throws std::system_error.
int SuperviseTask(SlurmTask task);

}  // namespace twinrun

#endif  // WORKER_SUPERVISOR_SLURM_TASK_H_
