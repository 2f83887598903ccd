#include "audit/compare/replica_drift.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "audit/compare/record_diff.h"
#include "platform/text.h"

namespace twinrun {
namespace {

std::optional<v1::Divergence> Drift(const TraceSummary& lowest, const TraceSummary& other,
                                    int64_t before) {
  std::array scans = {TraceScan(lowest.path), TraceScan(other.path)};
  RecordDiff diff;
  for (; scans[0].Peek() != nullptr && scans[1].Peek() != nullptr; scans[0].Pop(), scans[1].Pop()) {
    const std::array records = {scans[0].Peek(), scans[1].Peek()};
    const int64_t step = records[0]->step;
    if (step >= before || !IsStepRecord(records[0]) || !IsStepRecord(records[1])) break;
    diff.Compare({&scans[0].reader(), &scans[1].reader()}, records);
    const auto found = std::ranges::find_if(diff.different(), [&](const EntryPair& pair) {
      return pair.slot().component == trace::Component::kParameter && pair.in_both() &&
             (step == 0 || pair.slot().flags == 0);
    });
    if (found == diff.different().end()) continue;
    if (step == 0) break;
    v1::Divergence drift;
    drift.set_step(step);
    drift.set_component(v1::PARAMETER);
    drift.set_rank(other.stream.rank);
    drift.set_stream(other.stream.key);
    drift.set_name(ValidUtf8(found->slot().name));
    return drift;
  }
  return std::nullopt;
}

}  // namespace

void ReportDrift(const std::vector<TraceSummary>& traces, v1::Report& report) {
  std::map<int, const TraceSummary*> ranks;
  for (const TraceSummary& trace : traces) {
    if (trace.steps > 0 && (trace.stream.flags & (trace::kStreamPooled | trace::kStreamSharded |
                                                  trace::kStreamStage)) == 0)
      ranks.emplace(trace.stream.rank, &trace);
  }
  std::optional<v1::Divergence> first;
  for (const auto& [rank, trace] : ranks) {
    if (rank == ranks.begin()->first) continue;
    auto drift = Drift(*ranks.begin()->second, *trace, first ? first->step() : trace->steps + 1);
    if (drift) first = std::move(drift);
  }
  if (!first) return;
  *report.mutable_replica_drift() = *first;
  report.add_warnings(absl::StrCat(
      "The replicas drift apart within one run: from step ", first->step(), ", rank ",
      first->rank(), " has another ", first->name(), " than rank ", ranks.begin()->first,
      ". Check that every backward pass goes through DDP, and that all ranks use the same rate."));
}

}  // namespace twinrun
