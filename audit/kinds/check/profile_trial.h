// Finds out how a command that was audited as typed behaves under the deterministic profile.

#ifndef AUDIT_KINDS_CHECK_PROFILE_TRIAL_H_
#define AUDIT_KINDS_CHECK_PROFILE_TRIAL_H_

#include <vector>

#include "audit/causes/search_runs.h"
#include "audit/kinds/check/timing.h"
#include "audit/planning/lab.h"

namespace twinrun {

// Tries twins that match under the profile, in short runs. If that changes their bits, they may
// have matched by luck, so one more run gets another hash seed and other contents in fresh memory.
// Returns that run's report against the first twin if they differ, and otherwise null.
const v1::Report* TryProfileBriefly(Lab& lab, v1::Report& report);

// For twins that differ, once the search for causes is over. `pins` are those of its confirmed
// causes. If the profile is the cure, the report gets the lines that the script lacks.
void TryProfileAsCure(SearchRuns& search, TimingTrials& timing, const std::vector<v1::Pin>& pins,
                      v1::Report& report);

}  // namespace twinrun

#endif  // AUDIT_KINDS_CHECK_PROFILE_TRIAL_H_
