// Changes one thing outside the script at a time, and sees whether the bits change.

#ifndef AUDIT_KINDS_DIAGNOSE_FACTORS_H_
#define AUDIT_KINDS_DIAGNOSE_FACTORS_H_

#include "audit/planning/lab.h"

namespace twinrun {

// Adds a sensitivity for each factor, by comparing with `first`, a run that is known to repeat.
// Returns false if the lab gave no answer.
bool TestFactors(Lab& lab, const v1::Run& first, v1::Diagnosis& diagnosis);

}  // namespace twinrun

#endif  // AUDIT_KINDS_DIAGNOSE_FACTORS_H_
