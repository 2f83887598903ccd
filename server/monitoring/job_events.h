// What a change to a job amounts to, for the metrics and the structured log.

#ifndef SERVER_MONITORING_JOB_EVENTS_H_
#define SERVER_MONITORING_JOB_EVENTS_H_

#include <vector>

#include "server/scheduling/scheduler.h"

namespace twinrun {

struct JobEvent {
  enum Kind { kSubmitted, kRunStarted, kSteps, kRunLost, kRunEnded, kEnded };
  Kind kind;
  // For the kinds that are about a run: as it is now, and as it was.
  const v1::Run* run = nullptr;
  const v1::Run* was = nullptr;
};

// They point into the change's jobs.
std::vector<JobEvent> EventsOf(const JobChange& change);

}  // namespace twinrun

#endif  // SERVER_MONITORING_JOB_EVENTS_H_
