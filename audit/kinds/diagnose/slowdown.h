// Measures what the deterministic settings cost a job.

#ifndef AUDIT_KINDS_DIAGNOSE_SLOWDOWN_H_
#define AUDIT_KINDS_DIAGNOSE_SLOWDOWN_H_

#include <optional>
#include <span>
#include <vector>

#include "audit/planning/lab.h"

namespace twinrun {

// Runs the job in turn with no settings, all settings and the `needed` ones. Sets the diagnosis's
// slowdowns, or adds a warning that says why it cannot. Returns false if the lab gave no answer.
bool MeasureSlowdowns(Lab& lab, const v1::Run& first, const std::vector<v1::Setting>& needed,
                      v1::Report& report);

// Takes each round's time with and without the settings. Needs at least two usable rounds.
std::optional<v1::Slowdown> SlowdownOf(std::span<const double> with,
                                       std::span<const double> without);

}  // namespace twinrun

#endif  // AUDIT_KINDS_DIAGNOSE_SLOWDOWN_H_
