// Looks at other processes through /proc. It uses the standard library alone, for the supervisor.

#ifndef WORKER_SUPERVISOR_PROCESS_TREE_H_
#define WORKER_SUPERVISOR_PROCESS_TREE_H_

#include <sys/types.h>

#include <string>
#include <vector>

namespace twinrun {

struct Descendant {
  pid_t pid;
  pid_t parent;
};

// Returns the children, their children and so on, with parents before their children.
std::vector<Descendant> Descendants(pid_t ancestor);

// These give nothing for a process that has gone.
std::vector<std::string> CommandLine(pid_t pid);
// The name that the kernel has for it, of up to 15 bytes.
std::string ProgramName(pid_t pid);
bool HasFrameworkLoaded(pid_t pid);
bool IsLoaderWorker(pid_t pid);

}  // namespace twinrun

#endif  // WORKER_SUPERVISOR_PROCESS_TREE_H_
