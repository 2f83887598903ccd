// Files that one run leaves for the job's later runs on the same worker.

#ifndef WORKER_WORKSPACE_KEPT_FILES_H_
#define WORKER_WORKSPACE_KEPT_FILES_H_

#include <map>
#include <string>
#include <vector>

#include "platform/files.h"

namespace twinrun {

// The files are only held open, and lose their names with the run's folders. So the system frees
// their space when this object goes, even if the worker is killed. Not thread-safe.
class KeptFiles {
 public:
  // Keeps the folder's regular files in place of those kept so far.
  void Keep(const fs::path& folder);

  std::vector<std::string> names() const;
  // Copies these files to a new folder. If any cannot be copied, it leaves no folder.
  void Provide(const std::vector<std::string>& names, const fs::path& folder) const;

 private:
  std::map<std::string, Fd> files_;
};

}  // namespace twinrun

#endif  // WORKER_WORKSPACE_KEPT_FILES_H_
