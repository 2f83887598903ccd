// Finds the step that a restart went on from, by the state that it restored.

#ifndef AUDIT_KINDS_RESUME_RESTART_POINT_H_
#define AUDIT_KINDS_RESUME_RESTART_POINT_H_

#include <cstdint>
#include <set>

#include "audit/kinds/resume/step_values.h"

namespace twinrun {

struct RestartPoint {
  // The step that the restart resumed from, or 0 if it started from scratch.
  int64_t resumed_from = 0;
  // The restart's first step, and the unbroken run's step `resumed_from` + 1.
  StepValues restarted;
  StepValues unbroken;
  // The earliest step of the unbroken run that had the restart's first inputs, or 0.
  int64_t inputs_of = 0;
};

// `checkpoints` are the steps after which the killed run saved.
RestartPoint FindRestartPoint(const TraceSummary& unbroken, const TraceSummary& restart,
                              int64_t kill_after, const std::set<int64_t>& checkpoints);

}  // namespace twinrun

#endif  // AUDIT_KINDS_RESUME_RESTART_POINT_H_
