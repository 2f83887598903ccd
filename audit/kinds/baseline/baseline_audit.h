// `twinrun check` with a baseline: one run against it, or twins that make an entry for it.

#ifndef AUDIT_KINDS_BASELINE_BASELINE_AUDIT_H_
#define AUDIT_KINDS_BASELINE_BASELINE_AUDIT_H_

#include "audit/audit.h"

namespace twinrun {

class BaselineAudit : public Audit {
 public:
  Actions Advance(const v1::Job& job, const AuditContext& context) override;
};

// If the twins' final report is IDENTICAL, adds a baseline entry to it, or a warning of why not.
void AddBaselineEntry(const v1::Job& job, const AuditContext& context, v1::Report& report);

}  // namespace twinrun

#endif  // AUDIT_KINDS_BASELINE_BASELINE_AUDIT_H_
