// Traces operators through RecordFunction. Only outermost ones are recorded, since those inside
// them work on memory that is half written.

#ifndef RECORDER_LIBTORCH_REPLAY_H_
#define RECORDER_LIBTORCH_REPLAY_H_

#include <cstdint>

#include "recorder/libtorch/entries.h"
#include "recorder/libtorch/profile.h"

namespace twinrun::libtorch {

// If the plan asks for a replay, starts tracing this thread and its autograd threads.
void StartReplay(const Profile& profile);

// Tells a replay what the trace has just recorded. It does nothing in other runs.
void NoteRecord(trace::RecordKind kind, int64_t step, Entries entries);

// While it lasts, this thread's operators are not traced.
class Untraced {
 public:
  Untraced();
  Untraced(const Untraced&) = delete;
  Untraced& operator=(const Untraced&) = delete;
  ~Untraced();
};

}  // namespace twinrun::libtorch

#endif  // RECORDER_LIBTORCH_REPLAY_H_
