// The constants and types of the trace format, which docs/formats.md specifies.

#ifndef RECORDER_TRACE_TRACE_FORMAT_H_
#define RECORDER_TRACE_TRACE_FORMAT_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "recorder/digest/xxh3.h"

namespace twinrun::trace {

inline constexpr std::string_view kFileSuffix = ".trace";
// Such a file has the same format, and holds one save record for each model call of evaluation.
inline constexpr std::string_view kCallsSuffix = ".trace-calls";
// The name of the twinrun.v1.Results that lie beside a run's traces.
inline constexpr std::string_view kResultsFile = "results";
// Beside the traces of a record's part lie its twinrun.v1.PartLog, and the twinrun.v1.Snapshot that
// lists the files of its folder.
inline constexpr std::string_view kPartLogFile = "part";
inline constexpr std::string_view kFileListFile = "file-list";
// The runs of a diff write twinrun.v1.ValueLines to files with these suffixes.
inline constexpr std::string_view kValuesSuffix = ".trace-values";
inline constexpr std::string_view kRowsSuffix = ".trace-rows";
inline constexpr std::string_view kOperatorsSuffix = ".trace-operators";
// One side of a diff writes its weights to the first of these, and the other finds them in the
// second.
inline constexpr std::string_view kWeightsFile = "weights";
inline constexpr std::string_view kGivenWeightsFile = "given-weights";
inline constexpr std::string_view kMagic = "twinrun trace\n";
inline constexpr uint16_t kVersion = 1;
inline constexpr size_t kFileHeaderSize = kMagic.size() + sizeof(kVersion);

inline constexpr uint32_t kMaxPayloadSize = uint32_t{256} << 20;
inline constexpr uint32_t kMaxSlots = uint32_t{1} << 24;
// Slots are defined afresh once in this many steps, so that reading can start there.
inline constexpr int64_t kStepsPerSeekPoint = 4096;

enum class FrameType : uint8_t { kStream = 1, kSlots = 2, kRecord = 3, kEnd = 4 };

struct FrameHeader {
  uint32_t payload_size;
  FrameType type;
  uint8_t zero;
  // This lets a reader tell a damaged size from a file that was cut short.
  uint16_t check;
};
static_assert(sizeof(FrameHeader) == 8);

constexpr uint16_t HeaderCheck(uint32_t payload_size, FrameType type) {
  return static_cast<uint16_t>(~(payload_size ^ (payload_size >> 16) ^ static_cast<uint8_t>(type)));
}

// The stream is one of several alike whose order depends on timing, as in a pool of threads or
// processes. Such streams are paired by their contents.
inline constexpr uint32_t kStreamPooled = 1;
// Each rank holds a different part of the parameters.
inline constexpr uint32_t kStreamSharded = 2;
// Gradients, parameters, buffers and optimizer state are only in the steps that IsFullStep names.
inline constexpr uint32_t kStreamLight = 4;
// The rank sends tensors to single other ranks, or gets them, as a stage of a pipeline does.
inline constexpr uint32_t kStreamStage = 8;
inline constexpr int64_t kStepsPerFullStep = 16;

constexpr bool IsFullStep(int64_t step) { return step <= 1 || step % kStepsPerFullStep == 0; }

struct StreamInfo {
  std::string key;
  int32_t rank = 0;
  uint32_t flags = 0;
};

// The numbers are those of twinrun.v1.Component.
enum class Component : uint8_t {
  kInput = 1,
  kRng = 2,
  kLoss = 3,
  kGradient = 4,
  kParameter = 5,
  kBuffer = 6,
  kOptimizer = 7,
  kLearningRate = 8,
  kScheduler = 9,
  kScaler = 10,
  kOutput = 11,
};
inline constexpr uint32_t kLastComponent = 11;

// The value is from before the step's update.
inline constexpr uint32_t kSlotCarried = 1;
// The entry holds the value's own bytes, padded with zeros, instead of a digest.
inline constexpr uint32_t kSlotScalar = 2;
// Whether a record has this entry may depend on garbage collection, so its absence means nothing.
inline constexpr uint32_t kSlotOptional = 4;
// A loss that is no part of the step's loss, such as a later evaluation in a line search.
inline constexpr uint32_t kSlotAuxiliary = 8;
// The entry never counts as a difference by itself, but in a step that differs it can show where
// the difference began. With kSlotAuxiliary it is a metric, and is not compared at all.
inline constexpr uint32_t kSlotClue = 16;
inline constexpr uint32_t kAllSlotFlags = 31;

// A slot says what an entry holds. Component, flags and name identify it; dtype and shape may vary.
struct Slot {
  Component component = Component::kInput;
  uint32_t flags = 0;
  std::string name;
  std::string dtype;
  std::vector<int64_t> shape;

  bool operator==(const Slot&) const = default;
};

struct Entry {
  uint32_t slot;
  Digest value;
};

enum class RecordKind : uint8_t { kStep = 1, kSave = 2, kClosing = 3 };

struct Record {
  RecordKind kind = RecordKind::kStep;
  // For a save or the closing record, this is the last step before it.
  int64_t step = 0;
  // The time since the stream was opened.
  int64_t time_ns = 0;
  // The time spent on recording since the previous record.
  int64_t recorder_ns = 0;
  // The file name of a save.
  std::string label;
  std::vector<Entry> entries;
};

enum class EndReason : uint8_t {
  kFinished = 1,
  // It reached the step that it was to stop at.
  kStopped = 2,
  // The process failed.
  kFailed = 3,
};

struct SeekPoint {
  int64_t step;
  uint64_t offset;
};

}  // namespace twinrun::trace

#endif  // RECORDER_TRACE_TRACE_FORMAT_H_
