// Finds a patch that makes a diverged command repeat as typed.
//
// A run writes edits for the confirmed causes, and twins of the patched copy test them. If those
// part for another reason, their causes are searched for and patched in turn.

#ifndef AUDIT_KINDS_CHECK_PATCHING_H_
#define AUDIT_KINDS_CHECK_PATCHING_H_

#include "audit/causes/replays.h"
#include "audit/kinds/check/timing.h"
#include "audit/planning/lab.h"

namespace twinrun {

// `report` must be DIVERGED, with its search for causes over. The patch has edits only once all its
// runs have ended and matched.
v1::Patch FindPatch(Lab& lab, TimingTrials& timing, Replays& replays, const v1::Report& report);

}  // namespace twinrun

#endif  // AUDIT_KINDS_CHECK_PATCHING_H_
