// Compares each of a job's runs with the first, and stops those that can no longer matter.

#ifndef AUDIT_VERDICT_REPEAT_AUDIT_H_
#define AUDIT_VERDICT_REPEAT_AUDIT_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "audit/audit.h"
#include "audit/compare/printed.h"
#include "audit/compare/run_comparison.h"
#include "audit/verdict/obstacle.h"

namespace twinrun {

// Twins that have diverged go on for this many steps, to show how the gap between them grows.
inline constexpr int64_t kStepsAfterDivergence = 100;

// The job's own runs, named twin-1, twin-2 and so on.
std::vector<v1::RunPlan> PlanTwins(const v1::Job& job);
// Returns the plan changed so that operators with no deterministic implementation may run.
v1::RunPlan Lenient(v1::RunPlan plan);
// Returns `count` copies of the plan, named `name`-1, `name`-2 and so on.
std::vector<v1::RunPlan> Copies(const v1::RunPlan& plan, std::string_view name, int count);

// Starts no runs itself. Other audits pass it a job that holds only the runs to compare.
class RepeatAudit : public Audit {
 public:
  struct Options {
    // How many steps runs take after they diverge. If it is empty, they run to their end.
    std::optional<int64_t> steps_after;
    // The runs are meant to differ in hardware or libraries.
    bool across_stacks = false;
    // No experiment can follow, so a difference that a time could cause gives only a warning.
    bool only_sure_results = false;
    // The keys of the doubts about results that have been shown to be times.
    std::set<std::string> timing = {};
  };
  explicit RepeatAudit(Options options) : options_(std::move(options)) {}

  Actions Advance(const v1::Job& job, const AuditContext& context) override;

 private:
  struct Ended {
    EndedRun run;
    std::optional<Trouble> trouble;
  };
  // The comparison of a later twin with the first.
  struct Pairing {
    // The attempt numbers of the two runs. A run that starts again is compared afresh.
    std::pair<int, int> attempts;
    RunComparison comparison;
    Comparison result = {};
    bool finished = false;
    PrintedComparison printed = {};
  };

  const Ended* Examine(const v1::Job& job, const v1::Run& run, const AuditContext& context);
  void Compare(const v1::Job& job, int twin, const AuditContext& context);
  void AddResults(const v1::Job& job, int twin, const AuditContext& context, Pairing& pairing);
  // The twin with the earliest divergence, if any has diverged.
  std::optional<int> EarliestDiverged() const;
  void Steer(const v1::Job& job, Actions& actions) const;
  std::optional<Trouble> FirstTrouble(const v1::Job& job) const;
  v1::Report Report(const v1::Job& job) const;

  Options options_;
  // The key is the run's id.
  std::map<std::string, Ended> ended_;
  // The key is the twin's index among the job's runs.
  std::map<int, Pairing> pairings_;
};

}  // namespace twinrun

#endif  // AUDIT_VERDICT_REPEAT_AUDIT_H_
