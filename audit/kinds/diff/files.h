// Compares the files that two sides left, and the metrics that they logged.

#ifndef AUDIT_KINDS_DIFF_FILES_H_
#define AUDIT_KINDS_DIFF_FILES_H_

#include "audit/audit.h"
#include "audit/compare/results.h"
#include "audit/kinds/diff/finding.h"

namespace twinrun::diff {

// Times are left out, and so are fields that only repeat the sides' arguments. With `is_precise`,
// near numbers match, and saved tensors are left to CompareSteps.
void CompareResultFiles(const Both<const v1::Run*>& runs, const Both<RunResults>& results,
                        bool is_precise, Findings& findings);

}  // namespace twinrun::diff

#endif  // AUDIT_KINDS_DIFF_FILES_H_
