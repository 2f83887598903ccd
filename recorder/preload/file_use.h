// Notes a run's use of files in the log of file_log.h. It plays no part in protecting them.
//
// Paths are relative to the open folder `at`, as with openat. Each function is called after the
// real one, and leaves errno as that set it. None allocates.

#ifndef RECORDER_PRELOAD_FILE_USE_H_
#define RECORDER_PRELOAD_FILE_USE_H_

#include "recorder/preload/file_log.h"

namespace twinrun::preload {

// `flags` are those of open, and `fd` its result.
void AfterOpen(int fd, int at, const char* path, int flags);

// Call this after a lookup such as stat has failed.
void AfterFailedLookup(int at, const char* path);

// Call this after a change has failed. `verb` names the change, such as "create".
void AfterFailedChange(int at, const char* path, const char* verb);

bool IsRecord();

// In a record, these note what the run writes. IsNewPath must precede the call that may make the
// path, and AfterWrite must follow that call if it succeeds. `how` is kCreated for a path with no
// contents of its own.
bool IsNewPath(int at, const char* path);
void AfterWrite(int at, const char* path, bool is_new, FileEvent how);

}  // namespace twinrun::preload

#endif  // RECORDER_PRELOAD_FILE_USE_H_
