// Reads one trace file, which may still be growing.

#ifndef RECORDER_TRACE_TRACE_READER_H_
#define RECORDER_TRACE_TRACE_READER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "recorder/trace/trace_format.h"

namespace twinrun::trace {

// Holds one frame in memory at a time, and no file open between calls. Any bytes at all are safe to
// read. Not thread-safe.
class Reader {
 public:
  enum class State {
    // No end frame has been read. The writer is still at work, or has died.
    kCutShort,
    kComplete,
    // A checksum or a field is wrong, or the version is unknown. Records before it are sound.
    kDamaged,
  };

  explicit Reader(std::string path) : path_(std::move(path)) {}

  // The next record, valid until the next call. Null if there is none, and state() then says why.
  // While the state is kCutShort, a later call finds what has been written since.
  const Record* Next();

  // Reads as far as the stream's description. Null if the file does not hold that much.
  const StreamInfo* Stream();

  // This may be called only after a record has been read.
  const StreamInfo& stream() const { return *stream_; }

  // The slot of an entry of the latest record.
  const Slot& slot(const Entry& entry) const { return *slots_[entry.slot]; }
  // Changes whenever a slot is defined, so that callers can keep what they derive from slots.
  uint64_t slots_version() const { return slots_version_; }

  State state() const { return state_; }
  // This is valid in the state kComplete.
  EndReason end_reason() const { return end_reason_; }
  // In the state kDamaged, this says what is wrong and where.
  const std::string& damage() const { return damage_; }

 private:
  bool Fill(size_t size);
  bool ReadFileHeader();
  std::optional<FrameType> ReadFrame();
  bool ParseStream(std::string_view payload);
  bool ParseSlots(std::string_view payload);
  bool ParseRecord(std::string_view payload);
  bool ParseEnd(std::string_view payload);
  bool Damaged(std::string_view what);

  std::string path_;
  // Holds the file from `buffer_offset_` on. The next frame starts 16 bytes after `position_`.
  std::string buffer_;
  uint64_t buffer_offset_ = 0;
  size_t position_ = 0;

  State state_ = State::kCutShort;
  std::string damage_;
  std::optional<StreamInfo> stream_;
  std::vector<std::optional<Slot>> slots_;
  uint64_t slots_version_ = 0;
  Record record_;
  EndReason end_reason_ = EndReason::kFinished;
};

// Counts this thread's failures to read a file that exists, as on a faulty disk. To a Reader such a
// file looks cut short, so a verdict must wait while this count grows.
uint64_t ReadFailures();
void NoteReadFailure();

// The value of a scalar entry of a floating-point or integer dtype.
std::optional<double> ScalarValue(const Slot& slot, const Entry& entry);

}  // namespace twinrun::trace

#endif  // RECORDER_TRACE_TRACE_READER_H_
