// For a command that is judged as it was typed: finds out how it fares under the deterministic
// profile.

#ifndef AUDIT_KINDS_CHECK_PROFILE_TRIAL_H_
#define AUDIT_KINDS_CHECK_PROFILE_TRIAL_H_

#include <vector>

#include "audit/kinds/check/timing.h"
#include "audit/planning/lab.h"

namespace twinrun {

// For twins that match, and with short runs only. If the profile changes their bits, they may have
// matched by luck, so it tries another hash seed and other contents of fresh memory. Returns the
// report of that run against the first twin if they differ, and otherwise null.
const v1::Report* TryProfileBriefly(Lab& lab, v1::Report& report);

// For twins that differ, once the search for causes is over. `searched` is the report that the
// search began from, and `pins` are those of its confirmed causes. If the profile is the cure, the
// report gets the lines that the script lacks.
void TryProfileAsCure(Lab& lab, TimingTrials& timing, const v1::Report& searched,
                      const std::vector<v1::Pin>& pins, v1::Report& report);

}  // namespace twinrun

#endif  // AUDIT_KINDS_CHECK_PROFILE_TRIAL_H_
