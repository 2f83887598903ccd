// The transitions between a run's states. They change only the message, and store nothing.

#ifndef SERVER_SCHEDULING_RUN_STATES_H_
#define SERVER_SCHEDULING_RUN_STATES_H_

#include <string>

#include "absl/time/time.h"
#include "server/scheduling/queue.h"
#include "twinrun/v1/job.pb.h"
#include "twinrun/v1/worker_service.pb.h"

namespace twinrun {

v1::RunOutcome MakeOutcome(v1::RunOutcome::End end, const std::string& error = "");

// Starts the next attempt of the placed run. A job's first run also fixes its kinds of machine.
void StartRun(v1::Job& job, const Queue::Placement& placement, absl::Time now);

void EndRun(v1::Run& run, const v1::RunOutcome& outcome, absl::Time now);

// Takes a worker's outcome. A run that spans workers ends once it has those of all its nodes.
void FinishNode(v1::Run& run, int node, const v1::RunOutcome& outcome, absl::Time now);

// A queued run ends at once. A running one is only marked, and ends when its worker says so.
void CancelRun(v1::Run& run, absl::Time now);

// Queues the run again after its worker was lost, or ends it if it is cancelled or out of attempts.
void LoseRun(v1::Run& run, const std::string& how, int attempts, absl::Time now);

// Queues a look that has ended again, with the plan that goes further.
void RepeatRun(v1::Run& run, const v1::RunPlan& plan, absl::Time now);

// Whether the lease is for the attempt that is running, and for a node that has not finished.
bool Holds(const v1::Lease& lease, const v1::Run& run);

}  // namespace twinrun

#endif  // SERVER_SCHEDULING_RUN_STATES_H_
