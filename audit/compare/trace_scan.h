// Walks through the steps of one trace, and gathers what else it holds on the way.

#ifndef AUDIT_COMPARE_TRACE_SCAN_H_
#define AUDIT_COMPARE_TRACE_SCAN_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "recorder/trace/trace_reader.h"

namespace twinrun {

// One call of a saving function, such as torch.save.
struct Save {
  std::string file;
  int64_t step = 0;
  // Its index among the saves of its trace.
  size_t number = 0;
  int tensors = 0;
  // Equal only for saves of equal tensors under equal names.
  Digest contents = {};
  // The same digest, but leaving out names that hold a path, since that may have a date in it.
  // Lightning keeps its best scores under such names.
  Digest contents_but_paths = {};
  // The file in which it ended up, if it was first saved to memory or was renamed.
  std::string moved_to = {};

  const std::string& path() const { return moved_to.empty() ? file : moved_to; }
};

// What is known of a trace once it has been read as far as it goes.
struct TraceSummary {
  std::string path;
  trace::StreamInfo stream;
  int64_t steps = 0;
  int64_t recorder_ns = 0;
  // The time from the end of step 1 to the end of the last step, less the recorder's time.
  int64_t later_steps_ns = 0;
  std::vector<Save> saves;
  // The last value of each metric, by name.
  std::map<std::string, double> metrics;
  // The digest of the parameters and buffers in the closing record, if there is one.
  std::optional<Digest> closing;
  // Empty unless the trace is complete.
  std::optional<trace::EndReason> end;
  // What is wrong with the trace. It is empty unless the trace is damaged.
  std::string damage;
};

// Owns a reader of a trace that may still be growing. It stops at damage, which the summary then
// describes. It is not thread-safe.
class TraceScan {
 public:
  explicit TraceScan(const std::string& path);

  // Returns the next step or closing record, which lasts until Pop, or null if none has arrived.
  const trace::Record* Peek();
  void Pop() { front_ = nullptr; }

  // Reads all the rest, and so must come last.
  const TraceSummary& Finish();

  // Returns what Finish would, without moving this scan.
  TraceSummary Preview() const;

  const trace::Reader& reader() const { return reader_; }

 private:
  bool Accept(const trace::Record& record);
  void NoteMetrics(const trace::Record& record);

  trace::Reader reader_;
  const trace::Record* front_ = nullptr;
  int64_t next_step_ = 0;
  bool closed_ = false;
  int64_t first_step_ns_ = 0;
  uint64_t slots_version_ = 0;
  bool has_metrics_ = false;
  TraceSummary summary_;
};

// Reads each trace as far as it goes.
std::vector<TraceSummary> ScanTraces(const std::vector<std::string>& paths);

// Returns the traces that have steps, the lowest rank first.
std::vector<const TraceSummary*> TrainedStreams(const std::vector<TraceSummary>& traces);

// Whether a stream reached the step to stop at.
bool AnyStopped(const std::vector<TraceSummary>& traces);

inline bool IsStepRecord(const trace::Record* record) {
  return record != nullptr && record->kind == trace::RecordKind::kStep;
}

// Whether the record only names the file to which the previous save was moved.
bool IsMove(const trace::Record& record);

bool IsMetric(const trace::Slot& slot);
// In a save, such an entry holds the first half of a tensor's SHA-256.
inline bool IsSha256OfSaved(const trace::Slot& slot) { return IsMetric(slot); }
// Returns the slot's name, but "logged_loss" for "loss", which names the step's own loss.
std::string MetricName(const trace::Slot& slot);
// Whether the slot holds a loss from which one of the step's own backward passes started.
bool IsStepLoss(const trace::Slot& slot);
// Returns the sum of the losses of the step's backward passes.
std::optional<double> LossOf(const trace::Reader& reader, const trace::Record& record);

// Returns a text such as "float32[32, 64]".
std::string DescribeType(const trace::Slot& slot);

// The dtype, shape and digest of each tensor of a save, by name.
std::multimap<std::string, std::string> ReadSave(const std::string& path, size_t number);

}  // namespace twinrun

#endif  // AUDIT_COMPARE_TRACE_SCAN_H_
