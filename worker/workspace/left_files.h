// Tells which files a phase of a run has left for the next.

#ifndef WORKER_WORKSPACE_LEFT_FILES_H_
#define WORKER_WORKSPACE_LEFT_FILES_H_

#include <map>
#include <string>
#include <vector>

#include "platform/files.h"

namespace twinrun {

class LeftFiles {
 public:
  // Notes what the folders hold now. Links are not followed, and libraries' caches are left out.
  explicit LeftFiles(std::vector<fs::path> folders);

  // Describes the files that are new or changed since construction, as "features.pt and 2 more".
  std::string Describe() const;
  // Returns the paths of those files.
  std::vector<fs::path> Paths() const;
  // Returns the newest checkpoint among those files, which may be a folder, or an empty path.
  fs::path NewestCheckpoint() const;

 private:
  std::map<fs::path, fs::file_time_type> List(bool with_copies) const;
  std::map<fs::path, fs::file_time_type> Left() const;

  std::vector<fs::path> folders_;
  std::map<fs::path, fs::file_time_type> before_;
};

}  // namespace twinrun

#endif  // WORKER_WORKSPACE_LEFT_FILES_H_
