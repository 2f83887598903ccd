// The scheduler's dealings with workers: handing out runs, and the leases on them.

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/util/message_differencer.h"
#include "platform/proto_time.h"
#include "platform/text.h"
#include "server/scheduling/run_states.h"
#include "server/scheduling/scheduler.h"

namespace twinrun {
namespace {

using google::protobuf::util::MessageDifferencer;
using v1::Run;
using v1::RunOutcome;

constexpr int kLeasesOfAPart = 10;

absl::Status LeaseLost(const v1::Lease& lease) {
  return absl::AbortedError(
      absl::StrCat("attempt ", lease.attempt(), " of run ", lease.run_id(), " is over"));
}

void AddAssignment(const v1::Job& job, const Run& run, JobSecrets& secrets,
                   v1::PollResponse& response) {
  v1::Assignment& assignment = *response.add_assignments();
  assignment.mutable_lease()->set_run_id(run.id());
  assignment.mutable_lease()->set_attempt(run.attempt());
  *assignment.mutable_plan() = run.plan();
  if (job.secret_count() > 0) {
    const SecretValues values = secrets.Get(job.id());
    assignment.mutable_plan()->mutable_secrets()->insert(values.begin(), values.end());
  }
  *assignment.mutable_gpus() = run.gpus();
  *assignment.mutable_job() = job;
  assignment.mutable_job()->clear_runs();
}

}  // namespace

absl::Status Scheduler::Hear(const v1::PollRequest& request) {
  if (request.worker().empty() || request.machine().id().empty()) {
    return absl::InvalidArgumentError("a worker must give its own id and its machine's");
  }
  const absl::MutexLock lock(mutex_);
  Worker& worker = workers_[request.worker()];
  worker.request = request;
  worker.heard = options_.now();
  return absl::OkStatus();
}

void Scheduler::HearOfPart(const Run& part) {
  const absl::MutexLock lock(mutex_);
  parts_heard_[part.id()] = options_.now();
}

bool Scheduler::HasNews(const std::string& id, int64_t& seen) {
  const absl::MutexLock lock(mutex_);
  const auto found = workers_.find(id);
  if (found == workers_.end()) return false;
  const Worker& worker = found->second;
  return std::exchange(seen, worker.news) != worker.news ||
         queue_.Next(worker.request, worker.load, options_.now());
}

absl::StatusOr<v1::PollResponse> Scheduler::Instruct(const v1::PollRequest& request) {
  ABSL_RETURN_IF_ERROR(Refresh());
  ABSL_ASSIGN_OR_RETURN(const std::vector<Run> running,
                        store_.Get(&Tables::RunningRuns, options_.owner, request.worker()));
  v1::PollResponse response;
  for (const v1::Orders& known : request.held()) {
    const auto run =
        std::ranges::find_if(running, [&](const Run& r) { return Holds(known.lease(), r); });
    v1::Orders orders = known;
    if (run == running.end()) {
      orders.set_abandon(true);
    } else {
      orders.set_stop_after(run->plan().stop_after());
      orders.set_cancel(run->cancelling());
    }
    if (!MessageDifferencer::Equals(known, orders)) *response.add_orders() = std::move(orders);
  }
  Queue::Load load;
  for (const Run& run : running) {
    load.Add(run);
    const auto is_held = [&](const v1::Orders& known) { return Holds(known.lease(), run); };
    if (std::ranges::any_of(request.held(), is_held)) continue;
    // The worker does not know of this run, so the reply that assigned it was lost.
    ABSL_ASSIGN_OR_RETURN(const v1::Job job, store_.Get(&Tables::Job, run.job()));
    AddAssignment(job, run, secrets_, response);
  }
  ABSL_RETURN_IF_ERROR(Assign(request, load, response));

  const absl::MutexLock lock(mutex_);
  for (const std::string& job : request.kept_jobs()) {
    if (!open_.contains(RowId(job))) response.add_ended_jobs(job);
  }
  const bool idle = load.runs == 0 && request.held().empty();
  response.set_dismissed(idle && !request.one_run_of().empty() &&
                         !queue_.CouldServe(RowId(request.one_run_of()), request.machine()));
  if (idle && (request.slots() == 0 || response.dismissed())) {
    workers_.erase(request.worker());
  } else if (const auto worker = workers_.find(request.worker()); worker != workers_.end()) {
    worker->second.load = std::move(load);
  }
  return response;
}

absl::Status Scheduler::Assign(const v1::PollRequest& request, Queue::Load& load,
                               v1::PollResponse& response) {
  const auto next = [&] {
    const absl::MutexLock lock(mutex_);
    return queue_.Next(request, load, options_.now());
  };
  while (const std::optional<Queue::Placement> placement = next()) {
    // If the job has changed since the placement, ChangeJob updates the queue and the loop retries.
    bool started = false;
    ABSL_ASSIGN_OR_RETURN(const v1::Job job,
                          ChangeJob(absl::StrCat(placement->job), [&](Tables&, v1::Job& changing) {
                            started = changing.revision() == placement->revision;
                            if (started) StartRun(changing, *placement, request, options_.now());
                            return absl::OkStatus();
                          }));
    if (!started) continue;
    load.Add(job.runs(placement->run_index));
    AddAssignment(job, job.runs(placement->run_index), secrets_, response);
    const absl::MutexLock lock(mutex_);
    queue_.TakeTurn(job.submitter());
  }
  return absl::OkStatus();
}

absl::StatusOr<Run> Scheduler::HeldRun(const v1::Lease& lease) {
  absl::StatusOr<Run> run = store_.Get(&Tables::Run, lease.run_id());
  if (absl::IsNotFound(run.status()) || (run.ok() && !Holds(lease, *run))) return LeaseLost(lease);
  return run;
}

absl::Status Scheduler::ChangeHeldRun(const v1::Lease& lease, Sync sync,
                                      absl::FunctionRef<void(Run&)> change) {
  ABSL_ASSIGN_OR_RETURN(const Run held, HeldRun(lease));
  bool found = false;
  const auto change_job = [&](Tables&, v1::Job& job) {
    for (Run& run : *job.mutable_runs()) {
      if (!Holds(lease, run)) continue;
      found = true;
      change(run);
    }
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(ChangeJob(held.job(), change_job, sync).status());
  return found ? absl::OkStatus() : LeaseLost(lease);
}

absl::Status Scheduler::Progress(const v1::Lease& lease, int64_t steps) {
  // A power cut may lose this write, which is harmless because Finish gives the count again.
  return ChangeHeldRun(lease, Sync::kLater,
                       [&](Run& run) { run.set_steps(std::max(run.steps(), steps)); });
}

absl::Status Scheduler::Finish(const v1::Lease& lease, const RunOutcome& outcome, int64_t steps) {
  return ChangeHeldRun(lease, Sync::kNow, [&](Run& run) {
    run.set_steps(std::max(run.steps(), steps));
    if (outcome.end() == RunOutcome::END_LOST) {
      LoseRun(run, outcome.error(), options_.attempts, options_.now());
    } else {
      EndRun(run, outcome, options_.now());
    }
  });
}

absl::Status Scheduler::ExpireLeases() {
  const absl::Time too_old = options_.now() - options_.lease;
  if (started_ >= too_old) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::vector<Run> running,
                        store_.Get(&Tables::RunningRuns, options_.owner, ""));
  std::vector<v1::Lease> lost;
  {
    const absl::MutexLock lock(mutex_);
    std::erase_if(workers_, [&](const auto& worker) { return worker.second.heard < too_old; });
    // A record's command may be busy for a long time with the digest of a checkpoint.
    const absl::Time part_too_old = options_.now() - kLeasesOfAPart * options_.lease;
    std::erase_if(parts_heard_, [&](const auto& part) { return part.second < part_too_old; });
    for (const Run& run : running) {
      const bool is_alive = run.plan().has_part()
                                ? parts_heard_.contains(run.id()) || started_ >= part_too_old
                                : workers_.contains(run.worker());
      if (is_alive) continue;
      lost.emplace_back().set_run_id(run.id());
      lost.back().set_attempt(run.attempt());
    }
  }
  for (const v1::Lease& lease : lost) {
    const absl::Status status =
        Finish(lease, MakeOutcome(RunOutcome::END_LOST, "its worker went quiet"));
    if (!absl::IsAborted(status)) ABSL_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

}  // namespace twinrun
