// Says which kinds of state a restart brought back, and which it lost.

#ifndef AUDIT_KINDS_RESUME_RESTORED_STATES_H_
#define AUDIT_KINDS_RESUME_RESTORED_STATES_H_

#include <vector>

#include "audit/kinds/resume/restart_point.h"
#include "twinrun/v1/report.pb.h"
#include "twinrun/v1/run.pb.h"

namespace twinrun {

// The traces are those of one stream. `divergence` is the restart's, or null.
std::vector<v1::RestoredState> RestoredStates(
    const RestartPoint& point, const TraceSummary& unbroken, const TraceSummary& killed,
    const TraceSummary& restart, const v1::RunOutcome& outcome, const v1::Divergence* divergence);

}  // namespace twinrun

#endif  // AUDIT_KINDS_RESUME_RESTORED_STATES_H_
