// The file in a run's probe folder that tells the worker which files the run has used.
//
// Each record is a letter for the event, a detail, a NUL, an absolute path, and a NUL. It is
// written with one call, so the records of different processes never mix.

#ifndef RECORDER_PRELOAD_FILE_LOG_H_
#define RECORDER_PRELOAD_FILE_LOG_H_

#include <sys/uio.h>

#include <cstring>

namespace twinrun::preload {

inline constexpr char kFileLog[] = "files";
// A table of kSeenSlots 64-bit hashes, by which the run's processes leave out repeated records.
inline constexpr char kSeenFile[] = "files-seen";
inline constexpr size_t kSeenSlots = size_t{1} << 22;

enum class FileEvent : char {
  // For these two the detail is the size, then the times of modification and of change in
  // nanoseconds, with a space between them.
  kRead = 'r',
  kListed = 'l',
  // The run looked for a path that is not there.
  kMissed = 'm',
  // The detail is what the run tried to do, such as "overwrite".
  kRefused = 'w',
  // Only a record logs the rest. This is for a path that was not there before.
  kCreated = 'c',
  // The file was emptied or made, opened for appending, opened for other changes, or moved into
  // place. The detail is the process's step, which is -1 if it takes none, and then the file's
  // inode, size and time of modification, with spaces between them.
  kEmptied = 'x',
  kAppended = 'a',
  kUpdated = 'u',
  kMoved = 'v',
  // The probe logs this, with the same detail, once a saving function has finished the file.
  kSaved = 's',
};

inline void LogFile(int log, FileEvent event, const char* detail, const char* path) {
  const iovec parts[] = {{&event, 1},
                         {const_cast<char*>(detail), std::strlen(detail) + 1},
                         {const_cast<char*>(path), std::strlen(path) + 1}};
  // A full disk also cuts the trace short, and that is reported.
  [[maybe_unused]] const ssize_t written = writev(log, parts, 3);
}

}  // namespace twinrun::preload

#endif  // RECORDER_PRELOAD_FILE_LOG_H_
