// Gives a run that has no view caches of its own, since it may not write to the user's.

#ifndef WORKER_WORKSPACE_CACHES_H_
#define WORKER_WORKSPACE_CACHES_H_

#include <map>
#include <string>
#include <vector>

#include "platform/files.h"

namespace twinrun {

// Mirrors each library's cache below `folder`, and points its variable there. A cache within a
// `writable` path is left as it is.
void MirrorCaches(const fs::path& folder, const std::vector<fs::path>& writable,
                  std::map<std::string, std::string>& environment);

}  // namespace twinrun

#endif  // WORKER_WORKSPACE_CACHES_H_
