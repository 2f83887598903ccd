#include "server/scheduling/run_states.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "platform/proto_time.h"
#include "platform/text.h"
#include "server/scheduling/node_outcomes.h"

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
  // Its nodes stay, so that the next attempt can have the same workers in the same order.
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
  for (v1::Node& node : *run.mutable_nodes()) {
    node.clear_state();
    node.clear_outcome();
  }
}

void FinishNode(Run& run, int node, const RunOutcome& outcome, absl::Time now) {
  if (run.nodes().empty()) return EndRun(run, outcome, now);
  *run.mutable_nodes(node)->mutable_outcome() =
      OutcomeOfNode(outcome, node, run.nodes(node).host());
  if (std::ranges::all_of(run.nodes(), &v1::Node::has_outcome))
    EndRun(run, CombinedOutcome(run), now);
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
  const int node = lease.node();
  const bool is_at_work =
      run.nodes().empty() ? node == 0
                          : node >= 0 && node < run.nodes_size() && !run.nodes(node).has_outcome();
  return run.id() == lease.run_id() && run.attempt() == lease.attempt() &&
         run.state() == Run::STATE_RUNNING && is_at_work;
}

void StartRun(v1::Job& job, const Queue::Placement& placement, absl::Time now) {
  Run& run = *job.mutable_runs(placement.run_index);
  const Seat& first = placement.seats[0];
  const bool is_first_run = IsUnbound(job);
  run.clear_nodes();
  if (is_first_run) job.clear_node_kinds();
  if (is_first_run) job.clear_gpu_model();
  for (const Seat& seat : placement.seats) {
    if (placement.seats.size() == 1) break;
    v1::Node& node = *run.add_nodes();
    node.set_worker(seat.worker);
    node.set_host(seat.host);
    for (const v1::Gpu& gpu : seat.gpus) node.add_gpus(gpu.uuid());
    if (!is_first_run) continue;
    v1::Hardware& kind = *job.add_node_kinds();
    kind.set_machine_id(seat.machine_id);
    if (!seat.gpus.empty()) kind.set_gpu_model(seat.gpus[0].name());
  }
  for (const v1::Gpu& gpu : first.gpus) {
    run.add_gpus(gpu.uuid());
    if (is_first_run) job.set_gpu_model(gpu.name());
  }
  job.set_state(v1::Job::STATE_RUNNING);
  if (is_first_run) job.set_machine_id(first.machine_id);
  run.set_state(Run::STATE_RUNNING);
  run.set_attempt(run.attempt() + 1);
  run.set_worker(first.worker);
  run.set_host(first.host);
  *run.mutable_start_time() = ToProto(now);
}

}  // namespace twinrun
