// Notes a run's use of files in the log of file_log.h. No file's safety rests on this.
//
// Paths are relative to the open folder `at`, as with openat. Each function is called after the
// real one, and leaves errno as that set it. None allocates.

#ifndef RECORDER_PRELOAD_FILE_USE_H_
#define RECORDER_PRELOAD_FILE_USE_H_

namespace twinrun::preload {

// `flags` are those of open, and `fd` its result.
void AfterOpen(int fd, int at, const char* path, int flags);

// For a call such as stat that has failed.
void AfterFailedLookup(int at, const char* path);

// For a call that has failed to `verb` the path.
void AfterFailedChange(int at, const char* path, const char* verb);

}  // namespace twinrun::preload

#endif  // RECORDER_PRELOAD_FILE_USE_H_
