// Writes one trace file.

#ifndef RECORDER_TRACE_TRACE_WRITER_H_
#define RECORDER_TRACE_TRACE_WRITER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "recorder/trace/trace_format.h"

namespace twinrun::trace {

// Each record reaches the file in one write, so a killed process loses none that it made. Methods
// that return int give 0 or an errno value, and after one failure all fail. Not thread-safe.
class Writer {
 public:
  Writer() = default;
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  // Without Close, the trace is left cut short.
  ~Writer();

  // Creates the file, which must not exist.
  [[nodiscard]] int Open(const std::string& path, const StreamInfo& stream);

  // Returns the slot's number. Its dtype and shape hold for the records that follow.
  uint32_t Define(Slot slot);
  // The number of a slot with its component, flags and name, if one has been defined.
  std::optional<uint32_t> Find(const Slot& slot) const;

  [[nodiscard]] int Append(const Record& record);
  [[nodiscard]] int Close(EndReason reason);

 private:
  struct KnownSlot {
    Slot slot;
    bool written = false;
  };

  void BeginFrame();
  void EndFrame(FrameType type);
  void PutNumber(uint64_t number);
  void PutText(std::string_view text);
  void PutUnwrittenSlots(const Record& record);
  int Flush();

  int fd_ = -1;
  // A process may have thousands of pooled streams, so their files are open only while written.
  std::string reopened_path_;
  int error_ = 0;
  // The last 16 bytes in the file, which the next checksum covers, and then the frames to write.
  std::string buffer_;
  size_t frame_start_ = 0;
  uint64_t file_size_ = 0;
  std::vector<KnownSlot> slots_;
  std::unordered_map<std::string, uint32_t> slot_numbers_;
  std::vector<SeekPoint> seek_points_;
};

}  // namespace twinrun::trace

#endif  // RECORDER_TRACE_TRACE_WRITER_H_
