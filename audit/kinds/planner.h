// Chooses the planner for a kind of audit.

#ifndef AUDIT_KINDS_PLANNER_H_
#define AUDIT_KINDS_PLANNER_H_

#include <memory>

#include "audit/audit.h"

namespace twinrun {

// The spec must have passed CompleteSpec.
std::unique_ptr<Audit> MakeAudit(const v1::JobSpec& spec);

}  // namespace twinrun

#endif  // AUDIT_KINDS_PLANNER_H_
