#include "audit/compare/scalars.h"

#include <algorithm>
#include <optional>

namespace twinrun {

void ForEachScalar(const std::string& trace, ScalarVisitor visit) {
  for (TraceScan scan(trace); scan.Peek() != nullptr; scan.Pop()) {
    const trace::Record& record = *scan.Peek();
    const bool is_step = record.kind == trace::RecordKind::kStep;
    const int64_t step = record.step + (is_step ? 0 : 1);
    const auto visit_metrics = [&](uint32_t carried) {
      return std::ranges::all_of(record.entries, [&](const trace::Entry& entry) {
        const trace::Slot& slot = scan.reader().slot(entry);
        if (!IsMetric(slot) || (slot.flags & trace::kSlotCarried) != carried) return true;
        const auto value = trace::ScalarValue(slot, entry);
        return !value || visit(carried != 0 ? step - 1 : step, MetricName(slot), *value);
      });
    };
    const std::optional<double> loss = is_step ? LossOf(scan.reader(), record) : std::nullopt;
    if (!visit_metrics(trace::kSlotCarried) || (loss && !visit(step, kLoss, *loss)) ||
        !visit_metrics(0))
      return;
  }
}

}  // namespace twinrun
