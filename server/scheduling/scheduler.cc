#include "server/scheduling/scheduler.h"

#include <algorithm>
#include <ranges>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/util/message_differencer.h"
#include "platform/crypto/sha256.h"
#include "platform/enum_word.h"
#include "platform/proto_time.h"
#include "platform/text.h"
#include "platform/version.h"
#include "server/scheduling/run_states.h"

namespace twinrun {
namespace {

using google::protobuf::util::MessageDifferencer;
using v1::Run;
using v1::RunOutcome;

// Whether a node has only told the others how far it has got, or has finished before them.
bool IsAmongNodes(const v1::Job& before, const v1::Job& after) {
  const auto is_same = [](const v1::Node& a, const v1::Node& b) {
    return a.has_outcome() == b.has_outcome() && a.state().phase() == b.state().phase() &&
           a.state().stage() == b.state().stage();
  };
  for (int i = 0; i < std::min(before.runs_size(), after.runs_size()); ++i) {
    const v1::Run& was = before.runs(i);
    const v1::Run& run = after.runs(i);
    if (was.state() == v1::Run::STATE_RUNNING && run.state() == v1::Run::STATE_RUNNING &&
        !std::ranges::equal(was.nodes(), run.nodes(), is_same))
      return true;
  }
  return false;
}

}  // namespace

absl::Status Scheduler::CheckSource(Tables& tables, const v1::Source& source) {
  ABSL_ASSIGN_OR_RETURN(bool has_snapshot, tables.HasSnapshot(source.snapshot()));
  has_snapshot = has_snapshot || source.snapshot().empty();
  for (const v1::Side& side : source.sides()) {
    ABSL_ASSIGN_OR_RETURN(const bool has_own, tables.HasSnapshot(side.code().snapshot()));
    has_snapshot = has_snapshot && (has_own || !side.has_code());
  }
  ABSL_ASSIGN_OR_RETURN(const auto baseline, tables.ChunkSize(source.baseline_sha256()));
  if (has_snapshot && (baseline || source.baseline_sha256().empty())) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "the server lacks the job's snapshot or baseline. Send it with PutChunks and PutSnapshot.");
}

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
  if (!outside_version_)
    secrets_.DropUnless([&](const std::string& job) { return Revision(job).has_value(); });
  outside_version_ = version;
  const absl::MutexLock lock(mutex_);
  for (auto& [id, worker] : workers_) ++worker.news;
  across_nodes_.clear();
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
  if (IsAmongNodes(before, job) && Revision(id) == before.revision()) {
    // The audit has nothing to learn from it, and a look for each node would cost their square.
    const absl::MutexLock lock(mutex_);
    open_[RowId(id)] = job.revision();
    queue_.Put(job);
  } else if (Revision(id).value_or(job.revision()) != job.revision()) {
    Remember(job);
  }
  if (job.revision() == before.revision()) return job;
  if (!IsOpen(job)) secrets_.Drop(job.id());
  Notify(before, job);
  options_.changed({before, job, report});
  return job;
}

absl::StatusOr<v1::Job> Scheduler::Submit(const std::string& who, v1::JobSpec spec,
                                          const v1::Source& source, std::string_view request_id) {
  ABSL_RETURN_IF_ERROR(Refresh());
  const absl::MutexLock writing(writing_);
  int open = 0;
  {
    const absl::MutexLock lock(mutex_);
    open = open_by_submitter_[who];
  }
  const SecretValues secrets = TakeSecrets(spec);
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
    job.set_secret_count(static_cast<int>(secrets.size()));
    ABSL_RETURN_IF_ERROR(tables.AddJob(job, options_.owner, request_id));
    ABSL_RETURN_IF_ERROR(secrets_.Put(job.id(), secrets));
    // The command is not logged: it may hold a secret that was missed, and the log is permanent.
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
    // A part that has begun since the audit looked keeps its record open.
    const auto is_recording = [](const Run& run) {
      return run.plan().has_part() && run.state() == Run::STATE_RUNNING;
    };
    if (update.report.final() && std::ranges::any_of(job.runs(), is_recording))
      return absl::OkStatus();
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
      const std::string name = run.plan().name();
      const auto again = std::ranges::find(update.again, name, &v1::RunPlan::name);
      if (again != update.again.end()) RepeatRun(run, *again, options_.now());
      if (run.state() == Run::STATE_ENDED) continue;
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
      for (const v1::SuspectDevice& suspect : update.report.suspect_devices())
        ABSL_RETURN_IF_ERROR(tables.MarkSuspect(suspect, job.id(), options_.now()));
    }
    return tables.PutReport(update.report);
  };
  // Only the final update must be on disk at once. After a power cut, the audit would produce any
  // other update again.
  const Sync sync = update.report.final() ? Sync::kNow : Sync::kLater;
  return ChangeJob(id, change, sync, &update.report).status();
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
    if (worker.request.slots() == 0 || !worker.request.one_run_of().empty()) continue;
    machines.insert(machines.end(), worker.request.hosts_all_nodes() ? kMaxNodes : 1,
                    &worker.request.machine());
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
