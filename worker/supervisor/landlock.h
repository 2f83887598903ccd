// Has the kernel's Landlock refuse writes outside some paths.

#ifndef WORKER_SUPERVISOR_LANDLOCK_H_
#define WORKER_SUPERVISOR_LANDLOCK_H_

#include <filesystem>
#include <vector>

namespace twinrun {

// Whether the kernel has a Landlock that covers renaming and truncation, as from Linux 6.2.
bool HasLandlock();

// Limits the writes of this process and all that it starts. Devices and /proc stay writable. It
// throws std::system_error.
void LimitWritesTo(const std::vector<std::filesystem::path>& paths);

}  // namespace twinrun

#endif  // WORKER_SUPERVISOR_LANDLOCK_H_
