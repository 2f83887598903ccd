// The audit behind `twinrun check`: twins, and then the experiments that their verdict calls for.

#ifndef AUDIT_KINDS_CHECK_CHECK_AUDIT_H_
#define AUDIT_KINDS_CHECK_CHECK_AUDIT_H_

#include "audit/audit.h"
#include "audit/causes/replays.h"
#include "audit/kinds/check/timing.h"
#include "audit/planning/lab.h"

namespace twinrun {

class CheckAudit : public Audit {
 public:
  Actions Advance(const v1::Job& job, const AuditContext& context) override;

 private:
  void FollowUp(const v1::Report& twins, v1::Report& report);

  Lab lab_;
  TimingTrials timing_;
  Replays replays_;
};

}  // namespace twinrun

#endif  // AUDIT_KINDS_CHECK_CHECK_AUDIT_H_
