#include "audit/kinds/planner.h"

#include "absl/log/log.h"
#include "audit/kinds/baseline/baseline_audit.h"
#include "audit/kinds/check/check_audit.h"
#include "audit/kinds/diagnose/diagnose_audit.h"
#include "audit/kinds/diff/diff_audit.h"
#include "audit/kinds/record/launch.h"
#include "audit/kinds/record/record_audit.h"
#include "audit/kinds/resume/resume_audit.h"
#include "audit/kinds/seeds/seeds_audit.h"

namespace twinrun {

std::unique_ptr<Audit> MakeAudit(const v1::JobSpec& spec) {
  if (!spec.baseline().empty()) return std::make_unique<BaselineAudit>();
  if (spec.audit() == v1::AUDIT_KIND_SEEDS) return std::make_unique<SeedsAudit>();
  if (spec.audit() == v1::AUDIT_KIND_CHECK) return std::make_unique<CheckAudit>();
  if (spec.audit() == v1::AUDIT_KIND_DIAGNOSE) return std::make_unique<DiagnoseAudit>();
  if (spec.audit() == v1::AUDIT_KIND_RESUME) return std::make_unique<ResumeAudit>();
  if (spec.audit() == v1::AUDIT_KIND_RECORD) return std::make_unique<RecordAudit>();
  if (spec.audit() == v1::AUDIT_KIND_DIFF) return std::make_unique<diff::DiffAudit>();
  if (spec.audit() == v1::AUDIT_KIND_LAUNCH) return std::make_unique<LaunchAudit>();
  LOG(FATAL) << "no planner for audit kind " << spec.audit();
}

}  // namespace twinrun
