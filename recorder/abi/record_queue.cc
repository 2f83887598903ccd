#include "recorder/abi/record_queue.h"

#include <utility>

namespace twinrun {

uint32_t RecordQueue::Define(trace::Slot slot) {
  const std::optional<uint32_t> known = writer_.Find(slot);
  if (!known) return writer_.Define(std::move(slot));
  changed_.push_back(std::move(slot));
  return *known;
}

int RecordQueue::Append(trace::Record record, Reading reading) {
  queue_.push_back({std::exchange(changed_, {}), std::move(record), std::move(reading)});
  return Drain(kMaxQueuedRecords);
}

int RecordQueue::Close(trace::EndReason reason) {
  const int error = Drain(0);
  return error != 0 ? error : writer_.Close(reason);
}

int RecordQueue::Drain(size_t most) {
  for (; !queue_.empty(); queue_.pop_front()) {
    auto& [changed, record, reading] = queue_.front();
    values_.resize(reading.size());
    if (!reading.Get(queue_.size() > most, values_)) break;
    for (size_t i = 0; i < values_.size(); ++i) record.entries[i].value = values_[i];
    for (trace::Slot& slot : std::exchange(changed, {})) writer_.Define(std::move(slot));
    if (const int error = writer_.Append(record)) return error;
  }
  return 0;
}

}  // namespace twinrun
