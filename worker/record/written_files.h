// Digests each version of the files that a recorded run writes, while the run goes on.

#ifndef WORKER_RECORD_WRITTEN_FILES_H_
#define WORKER_RECORD_WRITTEN_FILES_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "absl/time/time.h"
#include "platform/files.h"
#include "recorder/preload/file_log.h"
#include "twinrun/v1/part.pb.h"

namespace twinrun {

// A regular file's size and time of modification, in nanoseconds since 1970.
struct FileStamp {
  int64_t size = 0;
  int64_t modified_ns = 0;

  static std::optional<FileStamp> Of(const fs::path& path);
  static FileStamp Of(const v1::WrittenFile& file) { return {file.size(), file.modified_ns()}; }
  bool operator==(const FileStamp&) const = default;
};

// How a file came to be written, and what it was like just then.
struct Opening {
  preload::FileEvent event;
  int64_t step = 0;
  uint64_t inode = 0;
  FileStamp stamp = {};
};

// It adds to `written` and `created` of the log, which must outlive it. Not thread-safe.
class WrittenFiles {
 public:
  // Nothing at or below twinrun's `home` counts.
  WrittenFiles(v1::Job job, fs::path home, v1::PartLog& log);

  // These take the events of recorder/preload/file_log.h, in their order.
  void NoteCreated(const fs::path& given);
  void NoteWritten(const fs::path& given, const Opening& opening);
  void NoteSaved(const fs::path& given, const Opening& opening);

  // Digests the files that have stopped changing. `steps` is how far the run has got, and `command`
  // is its first process. Returns whether the log has changed.
  bool Look(int64_t steps, pid_t command);
  // Digests all that is left. A file that changed after `latest_ns` was not the run's doing.
  void Finish(int64_t steps, int64_t latest_ns);

  // After Finish, this is false for a file that the run only could have written.
  bool WasWritten(const fs::path& real) const { return files_.contains(real); }
  // Returns the version that the file has now, or null if the run did not leave it so.
  const v1::WrittenFile* Current(const fs::path& real) const;

 private:
  struct File {
    // The step of its latest opening, or the last at which it was seen unchanged if it grew since.
    int64_t step = 0;
    // The index in the log of its latest version, and whether it has been opened again since.
    std::optional<int> version = {};
    bool is_reopened = false;
    std::optional<FileStamp> seen = {};
    // That of its latest opening. It is 0 once the file has been looked for under other names.
    uint64_t inode = 0;
    // A file that was opened without being emptied is not written for as long as it has this.
    std::optional<FileStamp> untouched = {};
    // The run has finished it with this stamp, so until it is opened again a change is another's.
    std::optional<FileStamp> finished = {};
    // The run may open it again unseen.
    bool is_reused = false;
    absl::Duration last_change = {};
    absl::Duration next_digest = {};
  };

  bool Counts(const fs::path& real) const;
  void FollowUnseenMoves();
  bool IsDigested(const File& file, const FileStamp& stamp) const;
  bool Digest(const fs::path& real, const FileStamp& stamp, File& file);

  v1::Job job_;
  fs::path home_;
  v1::PartLog& log_;
  std::map<fs::path, File> files_;
  // The files that have changed lately, and so are looked at each time.
  std::set<fs::path> busy_;
  std::set<fs::path> created_;
  // By inode, the files that a saving function has finished, which may yet be moved into place.
  std::map<uint64_t, FileStamp> saved_;
  int64_t steps_ = 0;
  bool is_over_limit_ = false;
};

}  // namespace twinrun

#endif  // WORKER_RECORD_WRITTEN_FILES_H_
