// Stands in for copy-on-write where a run has no view: its own folders, with copies of the first
// small files, and links to the rest. The run can add to such a tree, and replace what is in it.

#ifndef WORKER_WORKSPACE_MIRROR_H_
#define WORKER_WORKSPACE_MIRROR_H_

#include <cstdint>

#include "platform/files.h"

namespace twinrun {

inline constexpr int64_t kLargestMirroredCopy = 64 << 20;

struct MirrorBudget {
  int entries;
  // Only files that are copied count towards this.
  int64_t bytes;
};

// Makes `to`, unless something is there, and spends the budget on the shallowest entries first.
// Environments and version control are only linked. Returns whether it mirrored every other folder.
bool Mirror(const fs::path& from, const fs::path& to, MirrorBudget& budget);

}  // namespace twinrun

#endif  // WORKER_WORKSPACE_MIRROR_H_
