// Explains why a run cannot support a verdict.

#ifndef AUDIT_VERDICT_OBSTACLE_H_
#define AUDIT_VERDICT_OBSTACLE_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "audit/compare/trace_scan.h"
#include "twinrun/v1/job.pb.h"

namespace twinrun {

// This is part of torch's error message for an operator that it refuses.
inline constexpr std::string_view kNoDeterministicForm =
    " does not have a deterministic implementation";

struct Trouble {
  v1::Obstacle obstacle;
  // This is set if a line of the script is known to be at fault.
  std::optional<v1::Cause> cause;
};

Trouble MakeTrouble(v1::Obstacle::Kind kind, const std::string& summary,
                    const std::string& next_step);

// Returns the first observation of that kind, or null.
const v1::Observation* FindObservation(const v1::RunOutcome& outcome, v1::Observation::Kind kind);

// Makes the report INCONCLUSIVE.
void ReportTrouble(const Trouble& trouble, v1::Report& report);

// Returns trouble if runs that should be twins differ in their stacks or in twinrun's version.
std::optional<Trouble> Unlike(const v1::Run& first, const v1::Run& second);

// Whether the run failed only because the profile asks for deterministic algorithms, and the job's
// rules let it try again with every operator allowed.
bool ProfileRefused(const v1::Job& job, const v1::Run& run);

// The trouble of an audit that ended with no answer: a run of it was lost, or else it was
// cancelled. `what` names the audit, as in "the job".
Trouble CutOff(const v1::Job& job, std::string_view what);

// The trouble to report when a comparison could not read a trace to its end.
Trouble UnreadTrace();

// Returns nothing only if the run, which must have ended, trained and was recorded in full.
std::optional<Trouble> FindTrouble(const v1::Job& job, const v1::Run& run,
                                   const std::vector<TraceSummary>& traces);

// For runs that differ, returns trouble if something that they read changed during the job, or if
// only one of them lacked an input.
std::optional<Trouble> InputChanged(const v1::Run& first, const v1::Run& second);

}  // namespace twinrun

#endif  // AUDIT_VERDICT_OBSTACLE_H_
