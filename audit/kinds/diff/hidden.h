// The differences that computing in float64 takes away, and that each process therefore reports.

#ifndef AUDIT_KINDS_DIFF_HIDDEN_H_
#define AUDIT_KINDS_DIFF_HIDDEN_H_

#include "audit/kinds/diff/finding.h"
#include "audit/kinds/diff/values/value_files.h"

namespace twinrun::diff {

// Call this after the comparisons, since such a difference explains any that they found later.
void AddWhatFloat64Hides(const Both<ValuesSummary>& values, Findings& findings);

}  // namespace twinrun::diff

#endif  // AUDIT_KINDS_DIFF_HIDDEN_H_
