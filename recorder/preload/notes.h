// Reports to the worker through the run's notes file.

#ifndef RECORDER_PRELOAD_NOTES_H_
#define RECORDER_PRELOAD_NOTES_H_

namespace twinrun::preload {

// Appends an observation of a connection to that host and port, up to a limit for each process. It
// allocates nothing.
void NoteConnection(const char* subject);

// Appends that the process has ended with that status, as `wait` gives it, unless it is 0. It is
// safe in a signal handler.
void NoteFailure(int pid, int status);

}  // namespace twinrun::preload

#endif  // RECORDER_PRELOAD_NOTES_H_
