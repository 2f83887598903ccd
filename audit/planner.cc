#include "audit/planner.h"

#include "absl/log/log.h"
#include "audit/repeat_audit.h"

namespace twinrun {

std::unique_ptr<Audit> MakeAudit(const v1::JobSpec& spec) {
  if (spec.audit() == v1::AUDIT_KIND_CHECK) return std::make_unique<RepeatAudit>();
  LOG(FATAL) << "no planner for audit kind " << spec.audit();
}

}  // namespace twinrun
