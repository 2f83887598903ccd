// How a run goes from one state to the next. These change only the message.

#ifndef SERVER_SCHEDULING_RUN_STATES_H_
#define SERVER_SCHEDULING_RUN_STATES_H_

#include <string>

#include "absl/time/time.h"
#include "server/scheduling/queue.h"
#include "twinrun/v1/job.pb.h"
#include "twinrun/v1/worker_service.pb.h"

namespace twinrun {

v1::RunOutcome MakeOutcome(v1::RunOutcome::End end, const std::string& error = "");

// A job's first run also binds it to its kind of machine.
void StartRun(v1::Job& job, const Queue::Placement& placement, const v1::PollRequest& request,
              absl::Time now);

void EndRun(v1::Run& run, const v1::RunOutcome& outcome, absl::Time now);

// One that is running ends only when its worker says so.
void CancelRun(v1::Run& run, absl::Time now);

// Queues the run again, unless it is not wanted or has had that many attempts.
void LoseRun(v1::Run& run, const std::string& how, int attempts, absl::Time now);

// Whether the lease is for the attempt that is running.
bool Holds(const v1::Lease& lease, const v1::Run& run);

}  // namespace twinrun

#endif  // SERVER_SCHEDULING_RUN_STATES_H_
