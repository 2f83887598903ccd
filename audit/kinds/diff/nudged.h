// Compares sides that cannot be computed in float64, tensor by tensor.
//
// Each side also runs with its weights nudged by one rounding before every step. How far that takes
// a tensor from its own side's is what rounding can do to it.

#ifndef AUDIT_KINDS_DIFF_NUDGED_H_
#define AUDIT_KINDS_DIFF_NUDGED_H_

#include <optional>

#include "audit/audit.h"
#include "audit/kinds/diff/finding.h"

namespace twinrun::diff {

// Returns a finding if these runs, of the sides as they are, show that the method does not apply.
std::optional<Finding> WhyNotNudged(const Both<const v1::Run*>& typed,
                                    const v1::Divergence& first_bits);

Findings CompareWithNudged(const Both<const v1::Run*>& plain, const Both<const v1::Run*>& nudged,
                           const v1::Divergence& first_bits, const AuditContext& context);

}  // namespace twinrun::diff

#endif  // AUDIT_KINDS_DIFF_NUDGED_H_
