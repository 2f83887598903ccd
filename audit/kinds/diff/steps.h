// Compares the training of two precise runs step by step, and the tensors that they saved.

#ifndef AUDIT_KINDS_DIFF_STEPS_H_
#define AUDIT_KINDS_DIFF_STEPS_H_

#include "audit/audit.h"
#include "audit/kinds/diff/finding.h"

namespace twinrun::diff {

// It judges no further than the first finding.
void CompareSteps(const Both<const v1::Run*>& runs, const AuditContext& context, const Band& band,
                  bool with_saves, Findings& findings);

}  // namespace twinrun::diff

#endif  // AUDIT_KINDS_DIFF_STEPS_H_
