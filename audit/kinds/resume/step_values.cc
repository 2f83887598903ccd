#include "audit/kinds/resume/step_values.h"

#include <algorithm>

#include "platform/text.h"

namespace twinrun {

StepValues::StepValues(const trace::Reader& reader, const trace::Record& record) {
  for (const trace::Entry& entry : record.entries) {
    const trace::Slot& slot = reader.slot(entry);
    indices_.try_emplace({slot.component, slot.flags, slot.name}, values_.size());
    values_.push_back({slot, entry.value});
  }
}

StepValues::Tally StepValues::Against(const StepValues& other, const Filter& filter) const {
  Tally tally;
  for (const auto& [slot, digest] : values_) {
    if (!filter(slot)) continue;
    const auto found = other.indices_.find({slot.component, slot.flags, slot.name});
    const Value* match = found == other.indices_.end() ? nullptr : &other.values_[found->second];
    if (match == nullptr && (slot.flags & trace::kSlotOptional) != 0) continue;
    if (match != nullptr && match->digest == digest && match->slot == slot) {
      ++tally.equal;
    } else if (tally.unequal++ == 0) {
      tally.name = ValidUtf8(slot.name);
      tally.missing = match == nullptr;
    }
  }
  return tally;
}

int StepValues::Count(const Filter& filter) const {
  return static_cast<int>(std::ranges::count_if(values_, filter, &Value::slot));
}

std::string StepValues::Contents(const Filter& filter) const {
  std::string contents;
  for (const auto& [slot, digest] : values_) {
    if (filter(slot)) contents.append(digest.begin(), digest.end());
  }
  return contents;
}

StepValues::Filter Only(trace::Component component, uint32_t flags) {
  return [=](const trace::Slot& slot) {
    return slot.component == component && (slot.flags & ~trace::kSlotScalar) == flags;
  };
}

void ForEachStep(const std::string& path,
                 const std::function<bool(int64_t, const StepValues&)>& visit) {
  for (TraceScan scan(path); scan.Peek() != nullptr; scan.Pop()) {
    const trace::Record& record = *scan.Peek();
    if (record.kind != trace::RecordKind::kStep || record.step == 0) continue;
    if (!visit(record.step, StepValues(scan.reader(), record))) return;
  }
}

}  // namespace twinrun
