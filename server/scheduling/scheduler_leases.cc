// The scheduler's dealings with workers: handing out runs, and the leases on them.

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "audit/job/nodes.h"
#include "google/protobuf/util/message_differencer.h"
#include "platform/proto_time.h"
#include "platform/text.h"
#include "server/scheduling/node_outcomes.h"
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

v1::Lease LeaseOf(const Run& run, int node) {
  v1::Lease lease;
  lease.set_run_id(run.id());
  lease.set_attempt(run.attempt());
  lease.set_node(node);
  return lease;
}

// Returns -1 if the worker has no part in the run.
int NodeOf(const Run& run, const std::string& worker) {
  if (run.nodes().empty()) return run.worker() == worker ? 0 : -1;
  const auto found = std::ranges::find(run.nodes(), worker, &v1::Node::worker);
  return found == run.nodes().end() ? -1 : static_cast<int>(found - run.nodes().begin());
}

v1::Orders OrdersFor(const Run& run) {
  v1::Orders orders;
  orders.set_stop_after(run.plan().stop_after());
  orders.set_cancel(run.cancelling());
  if (!run.nodes().empty()) *orders.mutable_nodes() = CombinedState(run);
  return orders;
}

void AddAssignment(const v1::Job& job, const Run& run, int node, JobSecrets& secrets,
                   v1::PollResponse& response) {
  v1::Assignment& assignment = *response.add_assignments();
  *assignment.mutable_lease() = LeaseOf(run, node);
  assignment.set_workers(run.nodes_size());
  *assignment.mutable_plan() = run.plan();
  if (job.secret_count() > 0) {
    const SecretValues values = secrets.Get(job.id());
    assignment.mutable_plan()->mutable_secrets()->insert(values.begin(), values.end());
  }
  for (const std::string& gpu : GpusOf(run, node)) assignment.add_gpus(gpu);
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

void Scheduler::MissWorker(const std::string& id) {
  const absl::MutexLock lock(mutex_);
  if (const auto worker = workers_.find(id); worker != workers_.end())
    worker->second.is_listening = false;
}

void Scheduler::Notify(const v1::Job& before, const v1::Job& after) {
  const absl::MutexLock lock(mutex_);
  const auto tell = [&](const Run& run, absl::FunctionRef<void(Load&, int)> change) {
    for (int node = 0; const std::string& id : WorkersOf(run)) {
      if (const auto worker = workers_.find(id); worker != workers_.end()) {
        ++worker->second.news;
        change(worker->second.load, node);
      }
      ++node;
    }
  };
  for (int i = 0; i < after.runs_size(); ++i) {
    const Run& was = i < before.runs_size() ? before.runs(i) : Run::default_instance();
    const Run& run = after.runs(i);
    const bool ran = was.state() == Run::STATE_RUNNING;
    const bool runs = run.state() == Run::STATE_RUNNING;
    if (runs && !run.nodes().empty()) {
      across_nodes_[run.id()] = std::make_shared<const Run>(run);
    } else {
      across_nodes_.erase(run.id());
    }
    if (ran && !runs) {
      tell(was, [&](Load& load, int node) { load.Remove(was, node); });
    } else if (runs && !ran) {
      tell(run, [&](Load& load, int node) { load.Add(run, node); });
    } else if (!IsOpen(after) ||
               (runs && !MessageDifferencer::Equals(OrdersFor(was), OrdersFor(run)))) {
      tell(run, [](Load&, int) {});
    } else if (runs && !run.nodes().empty()) {
      // A node that has finished may leave while the others go on.
      for (int node = 0; node < run.nodes_size(); ++node) {
        const auto worker = workers_.find(run.nodes(node).worker());
        if (run.nodes(node).has_outcome() != was.nodes(node).has_outcome() &&
            worker != workers_.end())
          ++worker->second.news;
      }
    }
  }
}

std::optional<Queue::Placement> Scheduler::NextFor(const v1::PollRequest& request,
                                                   const Load& load) const {
  const absl::Time now = options_.now();
  const auto others = [&] {
    std::vector<Offer> offers;
    for (const auto& [id, other] : workers_) {
      // A worker that lives polls three times in each lease.
      if (id != request.worker() && other.is_listening && now - other.heard < options_.lease / 2 &&
          other.request.one_run_of() == request.one_run_of() &&
          other.request.allocation() == request.allocation())
        offers.push_back({&other.request, &other.load});
    }
    return offers;
  };
  return queue_.Next({&request, &load}, others, now);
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
  return std::exchange(seen, worker.news) != worker.news || NextFor(worker.request, worker.load);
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
      orders = OrdersFor(*run);
      orders.set_abandon(known.abandon());
      *orders.mutable_lease() = known.lease();
    }
    if (!MessageDifferencer::Equals(known, orders)) *response.add_orders() = std::move(orders);
  }
  Load load;
  for (const Run& run : running) {
    const int node = NodeOf(run, request.worker());
    if (node < 0) continue;
    // A node that has finished keeps its place until the others have, so that all are free at once.
    load.Add(run, node);
    const auto is_held = [&](const v1::Orders& known) { return Holds(known.lease(), run); };
    if (!Holds(LeaseOf(run, node), run) || std::ranges::any_of(request.held(), is_held)) continue;
    // The worker does not know of this run, so its reply was lost or another's poll began it.
    ABSL_ASSIGN_OR_RETURN(v1::Job job, store_.Get(&Tables::Job, run.job()));
    job.clear_runs();
    AddAssignment(job, run, node, secrets_, response);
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
    worker->second.is_listening = true;
  }
  return response;
}

absl::Status Scheduler::Assign(const v1::PollRequest& request, Load& load,
                               v1::PollResponse& response) {
  const auto next = [&] {
    const absl::MutexLock lock(mutex_);
    return NextFor(request, load);
  };
  while (const std::optional<Queue::Placement> placement = next()) {
    // If the job has changed since the placement, ChangeJob updates the queue and the loop retries.
    bool started = false;
    ABSL_ASSIGN_OR_RETURN(const v1::Job job,
                          ChangeJob(absl::StrCat(placement->job), [&](Tables&, v1::Job& changing) {
                            started = changing.revision() == placement->revision;
                            if (started) StartRun(changing, *placement, options_.now());
                            return absl::OkStatus();
                          }));
    if (!started) continue;
    const Run& run = job.runs(placement->run_index);
    if (const int node = NodeOf(run, request.worker()); node >= 0) {
      load.Add(run, node);
      AddAssignment(job, run, node, secrets_, response);
    }
    const absl::MutexLock lock(mutex_);
    queue_.TakeTurn(job.submitter());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Run>> Scheduler::HeldRun(const v1::Lease& lease) {
  {
    const absl::MutexLock lock(mutex_);
    const auto known = across_nodes_.find(lease.run_id());
    if (known != across_nodes_.end() && Holds(lease, *known->second)) return known->second;
  }
  absl::StatusOr<Run> run = store_.Get(&Tables::Run, lease.run_id());
  if (absl::IsNotFound(run.status()) || (run.ok() && !Holds(lease, *run))) return LeaseLost(lease);
  ABSL_RETURN_IF_ERROR(run.status());
  return std::make_shared<const Run>(*std::move(run));
}

struct Scheduler::HeldChange {
  const v1::Lease& lease;
  Sync sync;
  RunChange change;
  std::optional<absl::Status> result = {};
};

absl::Status Scheduler::ChangeHeldRun(const v1::Lease& lease, Sync sync, RunChange change) {
  ABSL_ASSIGN_OR_RETURN(const auto held, HeldRun(lease));
  HeldChange own = {lease, sync, change};
  {
    const absl::MutexLock lock(mutex_);
    held_changes_[lease.run_id()].push_back(&own);
  }
  const absl::MutexLock batching(batching_);
  if (own.result) return *own.result;
  std::vector<HeldChange*> batch;
  {
    const absl::MutexLock lock(mutex_);
    batch = std::move(held_changes_.extract(lease.run_id()).mapped());
  }
  const auto change_job = [&](Tables&, v1::Job& job) {
    for (Run& run : *job.mutable_runs()) {
      for (HeldChange* one : batch) {
        if (!Holds(one->lease, run)) continue;
        one->change(job, run);
        one->result = absl::OkStatus();
      }
    }
    return absl::OkStatus();
  };
  if (std::ranges::count(batch, Sync::kNow, &HeldChange::sync) > 0) sync = Sync::kNow;
  const absl::Status written = ChangeJob(held->job(), change_job, sync).status();
  for (HeldChange* one : batch)
    one->result = written.ok() ? one->result.value_or(LeaseLost(one->lease)) : written;
  return *own.result;
}

absl::Status Scheduler::Progress(const v1::Lease& lease, int64_t steps) {
  // Node 0 speaks for all, since a write for each would cost the square of their number.
  if (lease.node() > 0) return absl::OkStatus();
  // A power cut may lose this write, which is harmless because Finish gives the count again.
  return ChangeHeldRun(lease, Sync::kLater, [&](const v1::Job&, Run& run) {
    run.set_steps(std::max(run.steps(), steps));
  });
}

absl::Status Scheduler::ReportNode(const v1::Lease& lease, const v1::NodeState& state) {
  return ChangeHeldRun(lease, Sync::kNow, [&](const v1::Job&, Run& run) {
    if (run.nodes().empty()) return;
    v1::NodeState& known = *run.mutable_nodes(lease.node())->mutable_state();
    // A call that timed out may arrive after a later one.
    if (std::pair(state.phase(), state.stage()) >= std::pair(known.phase(), known.stage()))
      known = state;
  });
}

absl::Status Scheduler::Finish(const v1::Lease& lease, const RunOutcome& outcome, int64_t steps) {
  return ChangeHeldRun(lease, Sync::kNow, [&](const v1::Job& job, Run& run) {
    run.set_steps(std::max(run.steps(), steps));
    if (outcome.end() != RunOutcome::END_LOST)
      return FinishNode(run, lease.node(), outcome, options_.now());
    // Only the user may start their real training again.
    const int attempts = job.spec().audit() == v1::AUDIT_KIND_LAUNCH ? 1 : options_.attempts;
    const std::string where = run.nodes().empty() ? ""
                                                  : absl::StrCat("on node ", lease.node(), " (",
                                                                 HostOf(run, lease.node()), "), ");
    LoseRun(run, where + outcome.error(), attempts, options_.now());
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
      for (int node = 0; const std::string& worker : WorkersOf(run)) {
        const bool is_alive = run.plan().has_part()
                                  ? parts_heard_.contains(run.id()) || started_ >= part_too_old
                                  : workers_.contains(worker);
        if (!is_alive) lost.push_back(LeaseOf(run, node));
        ++node;
      }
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
