#include "server/slurm/supply.h"

#include <algorithm>
#include <cmath>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "audit/job/nodes.h"
#include "platform/clock.h"
#include "platform/proto_time.h"

namespace twinrun {

namespace {

using absl::StrCat;
using v1::Run;

// The time between passes. The shorter one applies when the front of the queue has changed.
constexpr absl::Duration kInterval = absl::Seconds(5);
constexpr absl::Duration kShortInterval = absl::Seconds(1);
constexpr absl::Duration kLongestPause = absl::Minutes(10);
constexpr absl::Duration kLongestPin = absl::Hours(1);
constexpr char kFull[] = "other jobs hold all the workers that --slurm-limit allows";
// Added to a Slurm job's time limit, for fetching the snapshot, digesting data and sending the
// trace.
constexpr absl::Duration kTimeMargin = absl::Minutes(15);
// A worker exits by itself after its run. One that outlives its job by this long is cancelled.
constexpr absl::Duration kTimeToLeave = absl::Minutes(1);

// How many of the job's runs could start now, wherever their workers land.
int Startable(const v1::Job& job) {
  const auto is_alone = [&](const Run& run) {
    return !job.spec().parallel() && !run.plan().alongside();
  };
  int count = 0;
  for (const Run& run : job.runs()) {
    if (run.state() == Run::STATE_RUNNING && is_alone(run)) return 0;
  }
  for (const Run& run : job.runs()) {
    // A run that names a kind of machine was planned for a standing worker, and not for Slurm.
    if (run.state() != Run::STATE_QUEUED || !run.plan().machine_id().empty()) continue;
    ++count;
    // The first run settles the kind of machine.
    if (is_alone(run) || job.machine_id().empty()) break;
  }
  return count;
}

bool HasHadRun(const v1::Job& job, const Allocation& allocation) {
  return std::ranges::any_of(job.runs(), [&](const Run& run) {
    return absl::StrContains(run.worker(), StrCat("-slurm", allocation.id, "-"));
  });
}

SlurmRequest RequestFor(const v1::Job& job, bool pinned) {
  SlurmRequest request = {.job = job.id()};
  if (job.spec().has_gpus()) request.gpus = job.spec().gpus();
  int phases = 1;
  for (const Run& run : job.runs()) {
    if (run.state() == Run::STATE_QUEUED)
      phases = std::max(phases, 1 + run.plan().earlier_phases_size());
    const bool on_slurm = run.worker().empty() || absl::StrContains(run.worker(), "-slurm");
    if (!pinned || !request.node_list.empty() || !on_slurm) continue;
    const auto add_host = [](std::string* out, const v1::Node& node) { *out += node.host(); };
    request.node_list =
        run.nodes().empty() ? run.host() : absl::StrJoin(run.nodes(), ",", add_host);
  }
  // The sides of a diff may need different nodes.
  const auto next = std::ranges::find(job.runs(), Run::STATE_QUEUED, &Run::state);
  if (next != job.runs().end()) request.nodes = NodesOf(job.spec(), next->plan());
  if (request.nodes == 1)
    request.node_list.resize(std::min(request.node_list.find(','), request.node_list.size()));
  if (next != job.runs().end() && next->plan().has_hardware()) {
    request.node_list.clear();
    if (next->plan().hardware().has_gpus()) request.gpus = next->plan().hardware().gpus();
  }
  if (job.spec().has_timeout())
    request.time = FromProto(job.spec().timeout()) * phases + kTimeMargin;
  return request;
}

}  // namespace

absl::Status SlurmSupply::Tick() {
  const absl::Duration since = Now() - last_pass_;
  if (since < kShortInterval) return absl::OkStatus();
  // Without this, a restarted server would see an empty queue.
  ABSL_RETURN_IF_ERROR(scheduler_.Refresh());
  // Jobs that Slurm has refused do not count against the limit, so that they cannot block others.
  const auto is_refused = [](const auto& job) { return job.second.misses > 0; };
  std::vector<int64_t> jobs = scheduler_.Front(limit_ + std::ranges::count_if(known_, is_refused));
  if ((jobs.empty() && allocations_ == 0) || (jobs == front_ && since < kInterval))
    return absl::OkStatus();
  last_pass_ = Now();
  front_ = jobs;
  const absl::StatusOr<std::vector<Allocation>> all = slurm_.List();
  {
    const absl::MutexLock lock(mutex_);
    failure_ = all.status().message();
  }
  ABSL_RETURN_IF_ERROR(all.status());
  allocations_ = static_cast<int>(all->size());
  std::map<int64_t, std::vector<Allocation>> by_job;
  for (const Allocation& allocation : *all) {
    const int64_t id = RowId(allocation.job);
    by_job[id].push_back(allocation);
    if (std::ranges::count(jobs, id) == 0) jobs.push_back(id);
  }
  absl::Status first_failure;
  std::map<std::string, std::string> reasons;
  for (const int64_t id : jobs) {
    absl::StatusOr<v1::Job> job = store_.Get(&Tables::Job, StrCat(id));
    // A deleted job is treated as one that ended long ago.
    if (absl::IsNotFound(job.status())) job.emplace().set_id(StrCat(id));
    const absl::StatusOr<std::string> reason = job.ok() ? Supply(*job, by_job[id]) : job.status();
    reasons[StrCat(id)] = reason.value_or(std::string(reason.status().message()));
    first_failure.Update(reason.status());
  }
  std::erase_if(known_, [&](const auto& job) { return !scheduler_.Revision(StrCat(job.first)); });
  const absl::MutexLock lock(mutex_);
  reasons_ = std::move(reasons);
  full_ = allocations_ >= limit_;
  return first_failure;
}

absl::StatusOr<std::string> SlurmSupply::Supply(const v1::Job& job,
                                                const std::vector<Allocation>& own) {
  Known& known = known_[RowId(job.id())];
  std::vector<Allocation> idle;
  const bool overdue = !IsOpen(job) && Now() - FromProto(job.end_time()) > kTimeToLeave;
  for (const Allocation& allocation : own) {
    known.idle.erase(allocation.id);
    if (HasHadRun(job, allocation)) known.used.insert(allocation.id);
    if (overdue || !known.used.contains(allocation.id)) idle.push_back(allocation);
  }
  int attempts = 0;
  for (const Run& run : job.runs()) attempts += run.attempt();
  const size_t wanted = IsOpen(job) ? Startable(job) : 0;
  if (std::exchange(known.attempts, attempts) != attempts) {
    known.misses = 0;
    known.trouble.clear();
  } else if (!known.idle.empty() && wanted > 0) {
    known.pinned_until = Now() + kLongestPin;
    const std::string& gone = *known.idle.begin();
    Miss(job, StrCat("Slurm job ", gone, " ended without taking a run. See ",
                     slurm_.OutputOf(gone).string()));
  }
  known.idle.clear();

  std::ranges::stable_sort(idle, {}, &Allocation::pending);
  // The request for one node expires, since that node may be down while others like it are free.
  const bool unpinning = known.pinned_until && Now() > *known.pinned_until;
  if (unpinning) known.pinned_until.reset();
  for (; idle.size() > wanted || (unpinning && !idle.empty() && idle.back().pending);
       idle.pop_back()) {
    ABSL_RETURN_IF_ERROR(slurm_.Cancel(idle.back().id));
    log_.Info("slurm_cancelled", {{"job", job.id()}, {"slurm_job", idle.back().id}});
  }
  while (idle.size() < wanted && allocations_ < limit_ && Now() >= known.not_before) {
    const absl::StatusOr<Allocation> made =
        slurm_.Submit(RequestFor(job, known.pinned_until.has_value()));
    if (!made.ok()) {
      Miss(job, std::string(made.status().message()));
      break;
    }
    ++allocations_;
    idle.push_back(*made);
    log_.Info("slurm_submitted", {{"job", job.id()}, {"slurm_job", made->id}});
  }
  for (const Allocation& allocation : idle) known.idle.insert(allocation.id);

  if (!known.trouble.empty() || wanted == 0) return known.trouble;
  if (idle.empty()) return kFull;
  const Allocation& first = idle.front();
  const bool has_reason = !first.reason.empty() && first.reason != "None";
  return StrCat("Slurm job ", first.id, first.pending ? " is pending" : " is starting",
                has_reason ? StrCat(" (", first.reason, ")") : "");
}

void SlurmSupply::Miss(const v1::Job& job, const std::string& trouble) {
  Known& known = known_[RowId(job.id())];
  known.trouble = trouble;
  known.not_before =
      Now() + std::min(absl::Seconds(std::ldexp(1.0, ++known.misses)), kLongestPause);
  log_.Warning("slurm_failed", {{"job", job.id()}, {"error", trouble}});
}

std::string SlurmSupply::WaitReason(const v1::Job& job) const {
  const absl::MutexLock lock(mutex_);
  const auto found = reasons_.find(job.id());
  if (!failure_.empty()) return failure_;
  return found != reasons_.end() ? found->second : full_ ? kFull : "";
}

}  // namespace twinrun
