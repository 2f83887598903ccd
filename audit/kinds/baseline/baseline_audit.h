// `twinrun check` with a baseline: one run against it, or twins that make an entry for it.

#ifndef AUDIT_KINDS_BASELINE_BASELINE_AUDIT_H_
#define AUDIT_KINDS_BASELINE_BASELINE_AUDIT_H_

#include "audit/audit.h"

namespace twinrun {

class BaselineAudit : public Audit {
 public:
  Actions Advance(const v1::Job& job, const AuditContext& context) override;
};

// For the final report of twins. If it says IDENTICAL, this adds the entry, or else a warning.
void AddBaselineEntry(const v1::Job& job, const AuditContext& context, v1::Report& report);

}  // namespace twinrun

#endif  // AUDIT_KINDS_BASELINE_BASELINE_AUDIT_H_
