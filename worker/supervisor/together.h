// Runs all the nodes of a run on one machine.

#ifndef WORKER_SUPERVISOR_TOGETHER_H_
#define WORKER_SUPERVISOR_TOGETHER_H_

#include <span>

namespace twinrun {

// Each node is given as how many variables and words it has, and then those. Returns the exit code
// of the first that fails, which ends the others, or else 0.
int RunTogether(std::span<char*> nodes);

}  // namespace twinrun

#endif  // WORKER_SUPERVISOR_TOGETHER_H_
