// Compares the evaluation of two runs row by row, however they batch it.

#ifndef AUDIT_KINDS_DIFF_ROWS_H_
#define AUDIT_KINDS_DIFF_ROWS_H_

#include <cstdint>
#include <optional>

#include "audit/audit.h"
#include "audit/kinds/diff/finding.h"

namespace twinrun::diff {

// For precise runs. It covers the calls that follow the steps up to `last_step`.
void CompareRows(const Both<const v1::Run*>& runs, const AuditContext& context, const Band& band,
                 int64_t last_step, Findings& findings);

// Both count from 1.
struct TokenPlace {
  int64_t sequence = 0;
  int64_t token = 0;
};

// For runs that are not precise: the earliest generated token that differs. If one side makes a
// single sequence, each of the other's is held against that.
std::optional<TokenPlace> FirstOtherToken(const Both<const v1::Run*>& runs,
                                          const AuditContext& context);

}  // namespace twinrun::diff

#endif  // AUDIT_KINDS_DIFF_ROWS_H_
