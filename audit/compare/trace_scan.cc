#include "audit/compare/trace_scan.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "platform/text.h"
#include "recorder/digest/instruction_set.h"

namespace twinrun {
namespace {

using trace::RecordKind;

std::multimap<std::string, std::string> TensorsOf(const trace::Reader& reader,
                                                  const trace::Record& record) {
  std::multimap<std::string, std::string> tensors;
  for (const trace::Entry& entry : record.entries) {
    const trace::Slot& slot = reader.slot(entry);
    if (IsSha256OfSaved(slot)) continue;
    tensors.emplace(slot.name, DescribeType(slot).append(entry.value.begin(), entry.value.end()));
  }
  return tensors;
}

Digest DigestOfWeights(const trace::Reader& reader, const trace::Record& record) {
  std::vector<Digest> values;
  for (const trace::Entry& entry : record.entries) {
    const trace::Component component = reader.slot(entry).component;
    if (component == trace::Component::kParameter || component == trace::Component::kBuffer) {
      values.push_back(entry.value);
    }
  }
  Digest all;
  BestInstructionSet().hash(values.data(), values.size() * sizeof(Digest), &all);
  return all;
}

}  // namespace

std::vector<const TraceSummary*> TrainedStreams(const std::vector<TraceSummary>& traces) {
  std::vector<const TraceSummary*> streams;
  for (const TraceSummary& trace : traces) {
    if (trace.steps > 0) streams.push_back(&trace);
  }
  std::ranges::stable_sort(streams, {},
                           [](const TraceSummary* trace) { return trace->stream.rank; });
  return streams;
}

bool AnyStopped(const std::vector<TraceSummary>& traces) {
  return std::ranges::count(traces, trace::EndReason::kStopped, &TraceSummary::end) > 0;
}

bool IsMove(const trace::Record& record) {
  return record.kind == RecordKind::kSave && record.entries.empty() &&
         record.label.starts_with('>');
}

bool IsMetric(const trace::Slot& slot) {
  constexpr uint32_t kMetric = trace::kSlotClue | trace::kSlotAuxiliary;
  return (slot.flags & kMetric) == kMetric;
}

std::string MetricName(const trace::Slot& slot) {
  return slot.name == "loss" ? "logged_loss" : ValidUtf8(slot.name);
}

bool IsStepLoss(const trace::Slot& slot) {
  return slot.component == trace::Component::kLoss && (slot.flags & trace::kSlotAuxiliary) == 0;
}

std::optional<double> LossOf(const trace::Reader& reader, const trace::Record& record) {
  std::optional<double> total;
  for (const trace::Entry& entry : record.entries) {
    const trace::Slot& slot = reader.slot(entry);
    if (!IsStepLoss(slot)) continue;
    if (const auto value = trace::ScalarValue(slot, entry)) total = total.value_or(0) + *value;
  }
  return total;
}

TraceScan::TraceScan(const std::string& path) : reader_(path) { summary_.path = path; }

const trace::Record* TraceScan::Peek() {
  while (front_ == nullptr && summary_.damage.empty()) {
    const trace::Record* record = reader_.Next();
    if (record == nullptr) break;
    if (!Accept(*record)) {
      summary_.damage = absl::StrCat("a record for step ", record->step, " is out of order");
    } else if (record->kind != RecordKind::kSave) {
      front_ = record;
    }
  }
  return front_;
}

void TraceScan::NoteMetrics(const trace::Record& record) {
  // The first metric always brings a new slot, so traces without metrics can skip this loop.
  if (std::exchange(slots_version_, reader_.slots_version()) == reader_.slots_version() &&
      !has_metrics_)
    return;
  for (const trace::Entry& entry : record.entries) {
    const trace::Slot& slot = reader_.slot(entry);
    if (!IsMetric(slot)) continue;
    has_metrics_ = true;
    if (const auto value = trace::ScalarValue(slot, entry))
      summary_.metrics[MetricName(slot)] = *value;
  }
}

bool TraceScan::Accept(const trace::Record& record) {
  if (closed_ ||
      record.step != (record.kind == RecordKind::kStep ? next_step_++ : summary_.steps)) {
    return false;
  }
  summary_.steps = record.step;
  summary_.recorder_ns += record.recorder_ns;
  if (record.kind == RecordKind::kStep && record.step > 0) {
    const int64_t own_ns = record.time_ns - summary_.recorder_ns;
    if (record.step == 1) first_step_ns_ = own_ns;
    summary_.later_steps_ns = own_ns - first_step_ns_;
  }
  NoteMetrics(record);
  closed_ = record.kind == RecordKind::kClosing;
  if (closed_) summary_.closing = DigestOfWeights(reader_, record);
  if (IsMove(record)) {
    if (!summary_.saves.empty()) summary_.saves.back().moved_to = ValidUtf8(record.label.substr(1));
  } else if (record.kind == RecordKind::kSave) {
    const std::multimap<std::string, std::string> tensors = TensorsOf(reader_, record);
    Save save = {.file = ValidUtf8(record.label),
                 .step = record.step,
                 .number = summary_.saves.size(),
                 .tensors = static_cast<int>(tensors.size())};
    std::string all;
    std::string but_paths;
    std::multiset<std::string> under_paths;
    for (const auto& [name, value] : tensors) {
      absl::StrAppend(&all, name.size(), ":", name, value);
      if (name.find('/') == std::string::npos) {
        absl::StrAppend(&but_paths, name.size(), ":", name, value);
      } else {
        under_paths.insert(value);
      }
    }
    for (const std::string& value : under_paths) but_paths += value;
    BestInstructionSet().hash(all.data(), all.size(), &save.contents);
    BestInstructionSet().hash(but_paths.data(), but_paths.size(), &save.contents_but_paths);
    summary_.saves.push_back(std::move(save));
  }
  return true;
}

const TraceSummary& TraceScan::Finish() {
  while (Peek() != nullptr) Pop();
  if (const trace::StreamInfo* stream = reader_.Stream()) {
    summary_.stream = *stream;
    summary_.stream.key = ValidUtf8(stream->key);
  }
  if (reader_.state() == trace::Reader::State::kDamaged) summary_.damage = reader_.damage();
  if (reader_.state() == trace::Reader::State::kComplete && summary_.damage.empty()) {
    if (summary_.steps > 0 && !closed_ && reader_.end_reason() != trace::EndReason::kFailed) {
      summary_.damage = "it has no closing record";
    } else {
      summary_.end = reader_.end_reason();
    }
  }
  return summary_;
}

TraceSummary TraceScan::Preview() const {
  TraceScan rest = *this;
  rest.Pop();
  return rest.Finish();
}

std::vector<TraceSummary> ScanTraces(const std::vector<std::string>& paths) {
  std::vector<TraceSummary> traces;
  traces.reserve(paths.size());
  for (const std::string& path : paths) traces.push_back(TraceScan(path).Finish());
  return traces;
}

std::string DescribeType(const trace::Slot& slot) {
  return absl::StrCat(ValidUtf8(slot.dtype), "[", absl::StrJoin(slot.shape, ", "), "]");
}

std::multimap<std::string, std::string> ReadSave(const std::string& path, size_t number) {
  trace::Reader reader(path);
  while (const trace::Record* record = reader.Next()) {
    if (record->kind == RecordKind::kSave && !IsMove(*record) && number-- == 0)
      return TensorsOf(reader, *record);
  }
  return {};
}

}  // namespace twinrun
