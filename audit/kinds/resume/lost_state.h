// Says what a restart lost, and proves it where it can by putting that back.

#ifndef AUDIT_KINDS_RESUME_LOST_STATE_H_
#define AUDIT_KINDS_RESUME_LOST_STATE_H_

#include "absl/functional/function_ref.h"
#include "audit/planning/lab.h"

namespace twinrun {

// Starts a broken run, and returns how it compares with the unbroken one. Null if there is no
// answer.
using BreakRun = absl::FunctionRef<const v1::Restart*(const v1::RunPlan&)>;

// `restart` must have diverged after its kill. Until the experiments have ended, and if they show
// nothing, the cause has only what the traces show, and is unconfirmed.
v1::Cause FindLostState(Lab& lab, const v1::Run& unbroken, const v1::Restart& restart,
                        BreakRun run);

}  // namespace twinrun

#endif  // AUDIT_KINDS_RESUME_LOST_STATE_H_
