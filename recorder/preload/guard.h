// Decides what a run may do to files outside its own folder. This guards against accidents: a
// program that makes its own system calls is not seen.
//
// Paths are relative to the open folder `at`, as with openat. The May functions set errno and say
// why on stderr when they refuse. Otherwise errno is left as it was.

#ifndef RECORDER_PRELOAD_GUARD_H_
#define RECORDER_PRELOAD_GUARD_H_

namespace twinrun::preload {

// `flags` are those of open.
bool MayOpen(int at, const char* path, int flags);

// Whether the name may be taken from what it now names. `verb` is for the message.
bool MayUnlink(int at, const char* path, const char* verb);

// These note what the report should warn of.
void AfterOpen(int fd, const char* path, int flags);
void AfterRename(int at, const char* path);

}  // namespace twinrun::preload

#endif  // RECORDER_PRELOAD_GUARD_H_
