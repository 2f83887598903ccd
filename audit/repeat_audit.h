// The audit behind `twinrun check`: N identical runs, each compared with the first.

#ifndef AUDIT_REPEAT_AUDIT_H_
#define AUDIT_REPEAT_AUDIT_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "audit/audit.h"
#include "audit/obstacle.h"
#include "audit/run_comparison.h"

namespace twinrun {

// Twins that have diverged go on for this many steps, to show how the gap between them grows.
inline constexpr int64_t kStepsAfterDivergence = 100;

class RepeatAudit : public Audit {
 public:
  Actions Advance(const v1::Job& job, const TraceLister& traces) override;

 private:
  struct Ended {
    EndedRun run;
    std::optional<Trouble> trouble;
  };
  // A later twin against the first.
  struct Pairing {
    // Of the two runs. A run that starts again is compared afresh.
    std::pair<int, int> attempts;
    RunComparison comparison;
    Comparison result = {};
    bool finished = false;
  };

  const Ended* Examine(const v1::Job& job, const v1::Run& run, const TraceLister& traces);
  void Compare(const v1::Job& job, int twin, const TraceLister& traces);
  // The twin with the earliest divergence, if any has diverged.
  std::optional<int> EarliestDiverged() const;
  void Steer(const v1::Job& job, Actions& actions) const;
  std::optional<Trouble> FirstTrouble(const v1::Job& job) const;
  v1::Report Report(const v1::Job& job) const;

  // By run id.
  std::map<std::string, Ended> ended_;
  // By the twin's place among the job's runs.
  std::map<int, Pairing> pairings_;
};

}  // namespace twinrun

#endif  // AUDIT_REPEAT_AUDIT_H_
