// Breaks a change to a job into events, for the metrics and the structured log.

#ifndef SERVER_MONITORING_JOB_EVENTS_H_
#define SERVER_MONITORING_JOB_EVENTS_H_

#include <vector>

#include "server/scheduling/scheduler.h"

namespace twinrun {

struct JobEvent {
  enum Kind { kSubmitted, kRunStarted, kSteps, kRunLost, kRunEnded, kEnded };
  Kind kind;
  // For an event about a run, these are the run after the change and before it.
  const v1::Run* run = nullptr;
  const v1::Run* was = nullptr;
};

// The events point into the change's jobs, and must not outlive them.
std::vector<JobEvent> EventsOf(const JobChange& change);

}  // namespace twinrun

#endif  // SERVER_MONITORING_JOB_EVENTS_H_
