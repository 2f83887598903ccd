// Holds a trace's records back until their values have arrived from the GPUs, and writes them in
// order.

#ifndef RECORDER_ABI_RECORD_QUEUE_H_
#define RECORDER_ABI_RECORD_QUEUE_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "recorder/abi/reading.h"
#include "recorder/trace/trace_writer.h"

namespace twinrun {

// With this many records held back, the next waits for the oldest. CUDA's own queue of launches
// stops a thread long before that.
inline constexpr size_t kMaxQueuedRecords = 1024;

// Methods are those of trace::Writer, and also throw as Reading's do. Not thread-safe.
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
