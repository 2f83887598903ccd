// Compares a run that was killed and started again with the unbroken one.

#ifndef AUDIT_KINDS_RESUME_BROKEN_RUN_H_
#define AUDIT_KINDS_RESUME_BROKEN_RUN_H_

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "audit/audit.h"
#include "audit/compare/results.h"
#include "audit/compare/run_comparison.h"

namespace twinrun {

struct BrokenRun {
  v1::Restart restart;
  // Its parts as one.
  v1::RunSummary summary;
  Comparison comparison;
  // It differs before the kill, so the script does not repeat even when it is left alone.
  bool unrepeatable = false;
  // Set if its training matched, and both runs recorded their results. The verdict takes each of
  // its doubts for a time, until SettleDoubts is told better.
  std::optional<ResultComparison> results;
  // With `results`: where the tensors that it saved differ, be they times or not.
  std::optional<v1::Divergence> in_saves;
};

// `timing` are the keys of the doubts that are not the restart's doing.
void SettleDoubts(const std::set<std::string>& timing, BrokenRun& run);

// Both have ended, and `unbroken` as it should.
BrokenRun CompareBrokenRun(const v1::Job& job, const v1::Run& unbroken_run,
                           const EndedRun& unbroken, const v1::Run& broken,
                           const AuditContext& context);

EndedRun ReadEndedRun(const std::vector<std::string>& paths);

}  // namespace twinrun

#endif  // AUDIT_KINDS_RESUME_BROKEN_RUN_H_
