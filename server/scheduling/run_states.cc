#include "server/scheduling/run_states.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "platform/proto_time.h"
#include "platform/text.h"

namespace twinrun {

using v1::Run;
using v1::RunOutcome;

namespace {

void Requeue(Run& run, absl::Time now) {
  run.set_state(Run::STATE_QUEUED);
  *run.mutable_queue_time() = ToProto(now);
  run.clear_worker();
  run.clear_steps();
  run.clear_gpus();
}

}  // namespace

RunOutcome MakeOutcome(RunOutcome::End end, const std::string& error) {
  RunOutcome outcome;
  outcome.set_end(end);
  outcome.set_error(error);
  return outcome;
}

void EndRun(Run& run, const RunOutcome& outcome, absl::Time now) {
  run.set_state(Run::STATE_ENDED);
  *run.mutable_outcome() = outcome;
  *run.mutable_end_time() = ToProto(now);
}

void CancelRun(Run& run, absl::Time now) {
  // Cancelling a part ends only its record, since the training is the user's own.
  if (run.state() == Run::STATE_QUEUED ||
      (run.state() == Run::STATE_RUNNING && run.plan().has_part()))
    EndRun(run, MakeOutcome(RunOutcome::END_CANCELLED), now);
  if (run.state() == Run::STATE_RUNNING) run.set_cancelling(true);
}

void LoseRun(Run& run, const std::string& how, int attempts, absl::Time now) {
  if (run.cancelling()) {
    EndRun(run, MakeOutcome(RunOutcome::END_CANCELLED), now);
  } else if (run.plan().has_part()) {
    EndRun(run, MakeOutcome(RunOutcome::END_LOST, "the command that records it went quiet"), now);
  } else if (run.attempt() - run.looks() >= attempts) {
    EndRun(run,
           MakeOutcome(RunOutcome::END_LOST,
                       absl::StrCat(how, ", on the last of ", Counted(attempts, "attempt"))),
           now);
  } else {
    Requeue(run, now);
  }
}

void RepeatRun(Run& run, const v1::RunPlan& plan, absl::Time now) {
  if (run.state() != Run::STATE_ENDED) return;
  *run.mutable_plan() = plan;
  run.set_looks(std::min(run.looks() + 1, run.attempt()));
  run.clear_outcome();
  run.clear_end_time();
  run.clear_cancelling();
  Requeue(run, now);
}

bool Holds(const v1::Lease& lease, const Run& run) {
  return run.id() == lease.run_id() && run.attempt() == lease.attempt() &&
         run.state() == Run::STATE_RUNNING;
}

void StartRun(v1::Job& job, const Queue::Placement& placement, const v1::PollRequest& request,
              absl::Time now) {
  Run& run = *job.mutable_runs(placement.run_index);
  for (const v1::Gpu& gpu : placement.gpus) {
    run.add_gpus(gpu.uuid());
    if (job.machine_id().empty()) job.set_gpu_model(gpu.name());
  }
  job.set_state(v1::Job::STATE_RUNNING);
  if (job.machine_id().empty()) job.set_machine_id(request.machine().id());
  run.set_state(Run::STATE_RUNNING);
  run.set_attempt(run.attempt() + 1);
  run.set_worker(request.worker());
  run.set_host(request.machine().host());
  *run.mutable_start_time() = ToProto(now);
}

}  // namespace twinrun
