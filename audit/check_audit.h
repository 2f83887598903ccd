// The audit behind `twinrun check`: twins, and if they diverge the search for the causes.

#ifndef AUDIT_CHECK_AUDIT_H_
#define AUDIT_CHECK_AUDIT_H_

#include "audit/audit.h"
#include "audit/blame/replays.h"
#include "audit/lab.h"

namespace twinrun {

class CheckAudit : public Audit {
 public:
  Actions Advance(const v1::Job& job, const Surroundings& surroundings) override;

 private:
  Lab lab_;
  Replays replays_;
};

}  // namespace twinrun

#endif  // AUDIT_CHECK_AUDIT_H_
