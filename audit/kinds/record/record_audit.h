// The audit behind `twinrun record` and `recheck`. It plans no part, since the user starts those.

#ifndef AUDIT_KINDS_RECORD_RECORD_AUDIT_H_
#define AUDIT_KINDS_RECORD_RECORD_AUDIT_H_

#include <deque>
#include <map>
#include <string>

#include "audit/audit.h"
#include "audit/kinds/record/chain.h"
#include "audit/kinds/record/recheck.h"

namespace twinrun {

class RecordAudit : public Audit {
 public:
  Actions Advance(const v1::Job& job, const AuditContext& context) override;

 private:
  // The chain of the job's first `count` parts, which must have ended.
  const Chain& ChainOf(const v1::Job& job, int count, const AuditContext& context);

  std::deque<PartFiles> parts_;
  // By their number of parts.
  std::map<int, Chain> chains_;
  std::deque<Recheck> rechecks_;
  // The reports of the job's rechecks before its last.
  std::vector<v1::Report> earlier_;
};

}  // namespace twinrun

#endif  // AUDIT_KINDS_RECORD_RECORD_AUDIT_H_
