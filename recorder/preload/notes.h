// Reports to the worker through the run's notes file.

#ifndef RECORDER_PRELOAD_NOTES_H_
#define RECORDER_PRELOAD_NOTES_H_

namespace twinrun::preload {

// The kinds of twinrun.v1.Observation that the guard makes.
enum class Note { kWriteRefused, kOutsideWrite, kSharedRead, kCheckpointRead, kConnection };

// Appends one observation, up to a limit for each kind and process. It allocates nothing.
void WriteNote(Note kind, const char* subject, const char* detail = "");

}  // namespace twinrun::preload

#endif  // RECORDER_PRELOAD_NOTES_H_
