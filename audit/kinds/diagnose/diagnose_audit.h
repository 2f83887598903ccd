// The audit behind `twinrun diagnose`: what a job needs, what that costs, and what else changes it.

#ifndef AUDIT_KINDS_DIAGNOSE_DIAGNOSE_AUDIT_H_
#define AUDIT_KINDS_DIAGNOSE_DIAGNOSE_AUDIT_H_

#include "audit/audit.h"
#include "audit/causes/replays.h"
#include "audit/planning/lab.h"

namespace twinrun {

class DiagnoseAudit : public Audit {
 public:
  Actions Advance(const v1::Job& job, const AuditContext& context) override;

 private:
  // Returns whether it reached an answer.
  bool Diagnose(v1::Report& report);

  Lab lab_;
  Replays replays_;
};

}  // namespace twinrun

#endif  // AUDIT_KINDS_DIAGNOSE_DIAGNOSE_AUDIT_H_
