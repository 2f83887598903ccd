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
// The same, but operators with no deterministic form may run.
v1::RunPlan Lenient(v1::RunPlan plan);
std::vector<v1::RunPlan> Copies(const v1::RunPlan& plan, std::string_view name, int count);

// It starts no runs. Other audits show it a job that holds only those to compare.
class RepeatAudit : public Audit {
 public:
  struct Options {
    // How long runs go on after they diverge. Empty for up to their end.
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
  // A later twin against the first.
  struct Pairing {
    // Of the two runs. A run that starts again is compared afresh.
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
  // By run id.
  std::map<std::string, Ended> ended_;
  // By the twin's place among the job's runs.
  std::map<int, Pairing> pairings_;
};

}  // namespace twinrun

#endif  // AUDIT_VERDICT_REPEAT_AUDIT_H_
