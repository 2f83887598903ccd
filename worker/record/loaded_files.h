// Keeps the checkpoints that a recorded run resumes from, and finds the record that wrote them.

#ifndef WORKER_RECORD_LOADED_FILES_H_
#define WORKER_RECORD_LOADED_FILES_H_

#include <map>
#include <string>
#include <vector>

#include "worker/record/spool.h"
#include "worker/record/written_files.h"

namespace twinrun {

// It adds to `loaded` and `replaced` of the spool's log. The spool must outlive it.
class LoadedFiles {
 public:
  explicit LoadedFiles(Spool& spool);

  // Takes a file that the run read before its first step, and had not written. One that an earlier
  // part wrote is copied at once, since a script may soon overwrite it.
  void NoteRead(const fs::path& real, const FileStamp& stamp);
  // Call this once, at the first step. `resumes` says that the script has loaded an optimizer's
  // state. It sets the spool's `continues`.
  void Settle(bool resumes);
  void NoteReplaced();

  bool WasLoaded(const fs::path& real) const;

 private:
  void Keep(const fs::path& real, const FileStamp& stamp, const std::string& known_sha256);

  Spool& spool_;
  v1::Job job_;
  // The earlier parts in the same folder, oldest first, by their spools' names.
  std::map<std::string, v1::Spool> earlier_;
  // The versions of files that those wrote once they had begun to train.
  std::multimap<fs::path, const v1::WrittenFile*> written_;
  // Files that are named like checkpoints, and that no earlier part wrote there.
  std::map<fs::path, FileStamp> unknown_;
};

}  // namespace twinrun

#endif  // WORKER_RECORD_LOADED_FILES_H_
