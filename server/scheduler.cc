#include "server/scheduler.h"

#include <algorithm>
#include <ranges>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/util/message_differencer.h"
#include "platform/enum_word.h"
#include "platform/proto_time.h"
#include "platform/sha256.h"
#include "platform/text.h"
#include "platform/version.h"
#include "server/run_states.h"

namespace twinrun {
namespace {

using google::protobuf::util::MessageDifferencer;
using v1::Run;
using v1::RunOutcome;

absl::Status LeaseLost(const v1::Lease& lease) {
  return absl::AbortedError(
      absl::StrCat("attempt ", lease.attempt(), " of run ", lease.run_id(), " is over"));
}

absl::Status CheckSource(Tables& tables, const v1::Source& source) {
  ABSL_ASSIGN_OR_RETURN(const bool has_snapshot, tables.HasSnapshot(source.snapshot()));
  ABSL_ASSIGN_OR_RETURN(const auto baseline, tables.ChunkSize(source.baseline_sha256()));
  if ((has_snapshot || source.snapshot().empty()) && (baseline || source.baseline_sha256().empty()))
    return absl::OkStatus();
  return absl::FailedPreconditionError(
      "the server lacks the job's snapshot or baseline. Send it with PutChunks and PutSnapshot.");
}

void AddAssignment(const v1::Job& job, const Run& run, v1::PollResponse& response) {
  v1::Assignment& assignment = *response.add_assignments();
  assignment.mutable_lease()->set_run_id(run.id());
  assignment.mutable_lease()->set_attempt(run.attempt());
  *assignment.mutable_plan() = run.plan();
  *assignment.mutable_gpus() = run.gpus();
  *assignment.mutable_job() = job;
  assignment.mutable_job()->clear_runs();
}

}  // namespace

Scheduler::Scheduler(Store& store, Options options)
    : store_(store), options_(std::move(options)), started_(options_.now()) {}

void Scheduler::Remember(const v1::Job& job) {
  const int64_t id = RowId(job.id());
  const absl::MutexLock lock(mutex_);
  changed_.insert(id);
  if (open_.erase(id) > 0) --open_by_submitter_[job.submitter()];
  if (!IsOpen(job)) return queue_.Remove(id);
  open_[id] = job.revision();
  ++open_by_submitter_[job.submitter()];
  queue_.Put(job);
}

absl::Status Scheduler::Refresh() {
  const absl::MutexLock writing(writing_);
  ABSL_ASSIGN_OR_RETURN(const int64_t version, store_.Get(&Tables::OutsideVersion));
  if (version == outside_version_) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(auto stale, store_.Get(&Tables::OpenJobs, options_.owner));
  {
    const absl::MutexLock lock(mutex_);
    std::erase_if(stale, [&](const auto& job) {
      return open_.contains(job.first) && open_.at(job.first) == job.second;
    });
  }
  for (const auto& [id, revision] : stale) {
    ABSL_ASSIGN_OR_RETURN(const v1::Job job, store_.Get(&Tables::Job, absl::StrCat(id)));
    Remember(job);
  }
  outside_version_ = version;
  const absl::MutexLock lock(mutex_);
  for (auto& [id, worker] : workers_) ++worker.news;
  return absl::OkStatus();
}

absl::StatusOr<v1::Job> Scheduler::ChangeJob(std::string_view id, Change change, Sync sync,
                                             const v1::Report* report) {
  const absl::MutexLock writing(writing_);
  v1::Job before;
  v1::Job job;
  const auto write = [&](Tables& tables) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(before, tables.Job(id));
    job = before;
    if (!IsOpen(job)) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(change(tables, job));
    return MessageDifferencer::Equals(before, job) ? absl::OkStatus()
                                                   : tables.UpdateJob(before, job);
  };
  ABSL_RETURN_IF_ERROR(store_.Write(write, sync));
  if (Revision(id).value_or(job.revision()) != job.revision()) Remember(job);
  if (job.revision() == before.revision()) return job;
  {
    const absl::MutexLock lock(mutex_);
    for (const Run& run : before.runs()) {
      const auto worker = workers_.find(run.worker());
      if (run.state() == Run::STATE_RUNNING && worker != workers_.end()) ++worker->second.news;
    }
  }
  options_.changed({before, job, report});
  return job;
}

absl::StatusOr<v1::Job> Scheduler::Submit(const std::string& who, const v1::JobSpec& spec,
                                          const v1::Source& source, std::string_view request_id) {
  ABSL_RETURN_IF_ERROR(Refresh());
  const absl::MutexLock writing(writing_);
  int open = 0;
  {
    const absl::MutexLock lock(mutex_);
    open = open_by_submitter_[who];
  }
  v1::Job job;
  std::optional<std::string> known;
  ABSL_RETURN_IF_ERROR(store_.Write([&](Tables& tables) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(known, tables.JobOfRequest(request_id));
    if (known) {
      ABSL_ASSIGN_OR_RETURN(job, tables.Job(*known));
      if (job.submitter() == who) return absl::OkStatus();
      return absl::AlreadyExistsError("someone else has used that request id. Make up another.");
    }
    if (open >= options_.queue_limit) {
      return absl::ResourceExhaustedError(absl::StrCat(
          who, " has ", Counted(open, "open job"),
          ", which is the server's --queue-limit. Wait for one to end, or cancel one."));
    }
    ABSL_RETURN_IF_ERROR(CheckSource(tables, source));
    *job.mutable_spec() = spec;
    *job.mutable_source() = source;
    *job.mutable_create_time() = ToProto(options_.now());
    job.set_state(v1::Job::STATE_QUEUED);
    job.set_submitter(who);
    job.set_rules(kRules);
    ABSL_RETURN_IF_ERROR(tables.AddJob(job, options_.owner, request_id));
    // Not the command, which may hold a secret, since nothing can be taken out of the log.
    ABSL_RETURN_IF_ERROR(tables.Log(
        {options_.now(), who, "submit", "job " + job.id(),
         absl::StrCat(EnumWord(spec.audit()), source.snapshot().empty() ? "" : " of snapshot ",
                      source.snapshot())}));
    v1::Report report;
    report.set_job(job.id());
    return tables.PutReport(report);
  }));
  if (known) return job;
  Remember(job);
  options_.changed({v1::Job(), job});
  return job;
}

absl::StatusOr<v1::Job> Scheduler::Reopen(
    const std::string& who, std::string_view id, std::string_view request_id,
    absl::FunctionRef<absl::StatusOr<v1::JobSpec>(const v1::JobSpec&)> change) {
  const absl::MutexLock writing(writing_);
  v1::Job before;
  v1::Job job;
  ABSL_RETURN_IF_ERROR(store_.Write([&](Tables& tables) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(before, tables.Job(id));
    job = before;
    if (!request_id.empty() &&
        std::ranges::count(job.reopenings(), request_id, &v1::Reopening::request_id) > 0) {
      return absl::OkStatus();
    }
    ABSL_ASSIGN_OR_RETURN(*job.mutable_spec(), change(before.spec()));
    if (IsOpen(job)) {
      return absl::FailedPreconditionError(
          absl::StrCat("job ", job.id(), " has not ended. Wait for it: twinrun watch ", job.id()));
    }
    v1::Reopening& reopening = *job.add_reopenings();
    *reopening.mutable_time() = ToProto(options_.now());
    reopening.set_request_id(request_id);
    job.set_state(v1::Job::STATE_RUNNING);
    job.clear_end_time();
    job.clear_cancelling();
    job.clear_verdict();
    job.clear_headline();
    v1::Report report;
    report.set_job(job.id());
    ABSL_RETURN_IF_ERROR(tables.PutReport(report));
    ABSL_RETURN_IF_ERROR(tables.SetOwner(job.id(), options_.owner));
    ABSL_RETURN_IF_ERROR(
        tables.Log({options_.now(), who, "add-seeds", "job " + job.id(),
                    absl::StrCat(before.spec().seeds(), " to ", job.spec().seeds())}));
    return tables.UpdateJob(before, job);
  }));
  if (job.revision() == before.revision()) return job;
  Remember(job);
  options_.changed({before, job});
  return job;
}

absl::StatusOr<v1::Job> Scheduler::Cancel(const std::string& who, std::string_view id) {
  return ChangeJob(id, [&](Tables& tables, v1::Job& job) {
    if (job.cancelling()) return absl::OkStatus();
    job.set_cancelling(true);
    for (Run& run : *job.mutable_runs()) CancelRun(run, options_.now());
    return tables.Log({options_.now(), who, "cancel", "job " + job.id()});
  });
}

absl::StatusOr<v1::Job> Scheduler::Abandon(std::string_view id) {
  return ChangeJob(id, [&](Tables&, v1::Job& job) {
    for (Run& run : *job.mutable_runs()) {
      if (run.state() == Run::STATE_ENDED) continue;
      EndRun(run, MakeOutcome(RunOutcome::END_LOST, "the twinrun command that ran it was killed"),
             options_.now());
    }
    return absl::OkStatus();
  });
}

absl::Status Scheduler::Update(std::string_view id, const JobUpdate& update) {
  const auto change = [&](Tables& tables, v1::Job& job) -> absl::Status {
    for (const v1::RunPlan& plan : update.start) {
      const auto has_name = [&](const Run& run) { return run.plan().name() == plan.name(); };
      if (std::ranges::any_of(job.runs(), has_name)) continue;
      Run& run = *job.add_runs();
      run.set_job(job.id());
      run.set_state(Run::STATE_QUEUED);
      *run.mutable_queue_time() = ToProto(options_.now());
      *run.mutable_plan() = plan;
    }
    for (Run& run : *job.mutable_runs()) {
      if (run.state() == Run::STATE_ENDED) continue;
      const std::string& name = run.plan().name();
      if (const auto stop = update.stop_after.find(name); stop != update.stop_after.end()) {
        run.mutable_plan()->set_stop_after(stop->second);
      }
      if (job.cancelling() || std::ranges::count(update.cancel, name) > 0)
        CancelRun(run, options_.now());
    }
    job.set_verdict(update.report.verdict());
    job.set_headline(update.report.headline());
    if (update.report.final()) {
      job.set_state(update.interrupted ? v1::Job::STATE_INTERRUPTED
                    : job.cancelling() ? v1::Job::STATE_CANCELLED
                                       : v1::Job::STATE_DONE);
      *job.mutable_end_time() = ToProto(options_.now());
      ABSL_RETURN_IF_ERROR(
          tables.Log({options_.now(), std::string(kServiceItself), "verdict", "job " + job.id(),
                      absl::StrCat(v1::Verdict_Name(job.verdict()), " in report ",
                                   Sha256Hex(update.report.SerializeAsString()))}));
    }
    return tables.PutReport(update.report);
  };
  // A planner would say all but its last word again.
  const Sync sync = update.report.final() ? Sync::kNow : Sync::kLater;
  return ChangeJob(id, change, sync, &update.report).status();
}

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
    // The reply that carried it was lost.
    ABSL_ASSIGN_OR_RETURN(const v1::Job job, store_.Get(&Tables::Job, run.job()));
    AddAssignment(job, run, response);
  }
  ABSL_RETURN_IF_ERROR(Assign(request, load, response));

  const absl::MutexLock lock(mutex_);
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
    // If the job has changed in the meantime, the queue learns of that here.
    bool started = false;
    ABSL_ASSIGN_OR_RETURN(const v1::Job job,
                          ChangeJob(absl::StrCat(placement->job), [&](Tables&, v1::Job& changing) {
                            started = changing.revision() == placement->revision;
                            if (started) StartRun(changing, *placement, request, options_.now());
                            return absl::OkStatus();
                          }));
    if (!started) continue;
    load.Add(job.runs(placement->place));
    AddAssignment(job, job.runs(placement->place), response);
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
  // Finish gives the count again.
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
    for (const Run& run : running) {
      if (workers_.contains(run.worker())) continue;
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

std::set<int64_t> Scheduler::TakeChanged() {
  const absl::MutexLock lock(mutex_);
  return std::exchange(changed_, {});
}

std::optional<int64_t> Scheduler::Revision(std::string_view job) {
  const absl::MutexLock lock(mutex_);
  const auto found = open_.find(RowId(job));
  return found == open_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<const v1::Machine*> Scheduler::OpenMachines() const {
  std::vector<const v1::Machine*> machines;
  for (const auto& [id, worker] : workers_) {
    if (worker.request.slots() > 0 && worker.request.one_run_of().empty())
      machines.push_back(&worker.request.machine());
  }
  return machines;
}

std::string Scheduler::WhyUnservable(const v1::Job& job) {
  const absl::MutexLock lock(mutex_);
  return queue_.WhyUnservable(job, OpenMachines());
}

std::vector<int64_t> Scheduler::Front(size_t count) {
  const absl::MutexLock lock(mutex_);
  return queue_.Front(count);
}

Scheduler::Totals Scheduler::Count() {
  const absl::MutexLock lock(mutex_);
  return {std::ssize(open_), queue_.Count(OpenMachines())};
}

std::vector<Scheduler::Worker> Scheduler::Workers() {
  const absl::MutexLock lock(mutex_);
  const auto workers = std::views::values(workers_);
  return {workers.begin(), workers.end()};
}

std::vector<v1::Machine> Scheduler::Machines() {
  const absl::MutexLock lock(mutex_);
  std::map<std::string_view, const v1::Machine*> kinds;
  for (const auto& [id, worker] : workers_) {
    if (worker.request.one_run_of().empty())
      kinds.emplace(worker.request.machine().id(), &worker.request.machine());
  }
  std::vector<v1::Machine> machines;
  machines.reserve(kinds.size());
  for (const auto& [id, machine] : kinds) machines.push_back(*machine);
  return machines;
}

}  // namespace twinrun
