#include "server/monitoring/job_events.h"

namespace twinrun {

std::vector<JobEvent> EventsOf(const JobChange& change) {
  using v1::Run;
  std::vector<JobEvent> events;
  if (!IsOpen(change.before)) events.push_back({JobEvent::kSubmitted});
  for (int i = 0; i < change.before.runs_size(); ++i) {
    const Run& was = change.before.runs(i);
    const Run& run = change.after.runs(i);
    if (run.steps() > was.steps()) events.push_back({JobEvent::kSteps, &run, &was});
    if (run.state() == was.state()) continue;
    const bool lost =
        run.state() == Run::STATE_QUEUED || run.outcome().end() == v1::RunOutcome::END_LOST;
    events.push_back({run.state() == Run::STATE_RUNNING ? JobEvent::kRunStarted
                      : lost                            ? JobEvent::kRunLost
                                                        : JobEvent::kRunEnded,
                      &run, &was});
  }
  if (!IsOpen(change.after)) events.push_back({JobEvent::kEnded});
  return events;
}

}  // namespace twinrun
