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

// From torch's error for an operator that it refuses.
inline constexpr std::string_view kNoDeterministicForm =
    " does not have a deterministic implementation";

struct Trouble {
  v1::Obstacle obstacle;
  // If a line of the script is known to be at fault.
  std::optional<v1::Cause> cause;
};

Trouble MakeTrouble(v1::Obstacle::Kind kind, const std::string& summary,
                    const std::string& next_step);

// The first of its kind, or null.
const v1::Observation* FindObservation(const v1::RunOutcome& outcome, v1::Observation::Kind kind);

// Makes the report INCONCLUSIVE.
void ReportTrouble(const Trouble& trouble, v1::Report& report);

// Set if two runs were to be twins, and differ in their stacks or in what recorded them.
std::optional<Trouble> Unlike(const v1::Run& first, const v1::Run& second);

// Whether the run failed only because the profile asks for deterministic algorithms, and the job's
// rules let it try again with every operator allowed.
bool ProfileRefused(const v1::Job& job, const v1::Run& run);

// For a comparison that fell short.
Trouble UnreadTrace();

// Empty only if the run, which has ended, trained and was recorded in full.
std::optional<Trouble> FindTrouble(const v1::Job& job, const v1::Run& run,
                                   const std::vector<TraceSummary>& traces);

// For runs that differ. Nothing if all that they read was as it had been at the job's start, and
// neither lacked what the other had.
std::optional<Trouble> InputChanged(const v1::Run& first, const v1::Run& second);

}  // namespace twinrun

#endif  // AUDIT_VERDICT_OBSTACLE_H_
