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
  // Summarises the parts before and after the kill as one run.
  v1::RunSummary summary;
  Comparison comparison;
  // Whether the runs differ before the kill, so that the script does not repeat even unbroken.
  bool unrepeatable = false;
  // Set if the training matched and both runs recorded their results. The verdict treats each of
  // its `doubts` as a time until SettleDoubts says otherwise.
  std::optional<ResultComparison> results;
  // If `results` is set, where the saved tensors differ, whether or not they are times.
  std::optional<v1::Divergence> in_saves;
};

// Judges the results again. `timing` has the keys of the doubts that the restart did not cause.
void SettleDoubts(const std::set<std::string>& timing, BrokenRun& run);

// Both runs must have ended, and `unbroken` must have ended without trouble.
BrokenRun CompareBrokenRun(const v1::Job& job, const v1::Run& unbroken_run,
                           const EndedRun& unbroken, const v1::Run& broken,
                           const AuditContext& context);

EndedRun ReadEndedRun(const std::vector<std::string>& paths);

}  // namespace twinrun

#endif  // AUDIT_KINDS_RESUME_BROKEN_RUN_H_
