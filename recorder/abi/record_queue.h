// Writes a trace's records in order, holding each back until its values have arrived from the GPUs.

#ifndef RECORDER_ABI_RECORD_QUEUE_H_
#define RECORDER_ABI_RECORD_QUEUE_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "recorder/abi/reading.h"
#include "recorder/trace/trace_writer.h"

namespace twinrun {

// Beyond this many queued records, Append waits for the oldest. CUDA's own queue of launches blocks
// a thread long before that.
inline constexpr size_t kMaxQueuedRecords = 1024;

// Methods behave as those of trace::Writer, and throw cuda::Error if a GPU fails. Not thread-safe.
class RecordQueue {
 public:
  [[nodiscard]] int Open(const std::string& path, const trace::StreamInfo& stream) {
    return writer_.Open(path, stream);
  }
  uint32_t Define(trace::Slot slot);
  // The record's entries get their values from the reading.
  [[nodiscard]] int Append(trace::Record record, Reading reading);
  [[nodiscard]] int Close(trace::EndReason reason);

 private:
  struct Queued {
    // Slots whose dtype or shape changed before this record, and after the one before it.
    std::vector<trace::Slot> changed;
    trace::Record record;
    Reading reading;
  };

  // Writes the records that are ready, and waits until at most `most` are left.
  int Drain(size_t most);

  trace::Writer writer_;
  std::deque<Queued> queue_;
  std::vector<trace::Slot> changed_;
  std::vector<Digest> values_;
};

}  // namespace twinrun

#endif  // RECORDER_ABI_RECORD_QUEUE_H_
