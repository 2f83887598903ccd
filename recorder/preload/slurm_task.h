// A task that srun starts is a child of Slurm's daemon, and no descendant of the run's supervisor.
// It inherits this library, which brings it back into the run.

#ifndef RECORDER_PRELOAD_SLURM_TASK_H_
#define RECORDER_PRELOAD_SLURM_TASK_H_

namespace twinrun::preload {

// In such a task's first program, sets its node and number, and starts the program again under a
// supervisor if the run has one. Call it once the settings are loaded.
void JoinRunIfTask(char** arguments);

}  // namespace twinrun::preload

#endif  // RECORDER_PRELOAD_SLURM_TASK_H_
