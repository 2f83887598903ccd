// Runs the command of a record on workers, once. The record itself is another job.

#ifndef AUDIT_KINDS_RECORD_LAUNCH_H_
#define AUDIT_KINDS_RECORD_LAUNCH_H_

#include "audit/audit.h"

namespace twinrun {

class LaunchAudit : public Audit {
 public:
  Actions Advance(const v1::Job& job, const AuditContext& context) override;
};

}  // namespace twinrun

#endif  // AUDIT_KINDS_RECORD_LAUNCH_H_
