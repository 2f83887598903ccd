#include "server/scheduling/queue.h"

#include <algorithm>
#include <ranges>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "audit/job/gpus.h"
#include "platform/proto_time.h"
#include "platform/text.h"
#include "server/storage/store.h"

namespace twinrun {

namespace {

using absl::StrCat;
using v1::Run;

constexpr absl::Duration kWaitForPreferredWorker = absl::Seconds(30);

}  // namespace

void Queue::Load::Add(const Run& run) {
  ++runs;
  gpus.insert(gpus.end(), run.gpus().begin(), run.gpus().end());
  exclusive = exclusive || run.plan().exclusive();
}

bool Queue::Need::FitsIdle(const v1::Machine& machine) const {
  return (machine_id.empty() || machine_id == machine.id()) &&
         PickGpus(machine, gpus.value_or(0), gpu_model, {});
}

bool Queue::MayStart(const Claim& claim, const v1::PollRequest& worker, absl::Time now) const {
  // Where each run has a worker of its own, the preferred one has gone.
  const bool is_for_another = !claim.preferred_worker.empty() && worker.one_run_of().empty() &&
                              claim.preferred_worker != worker.worker() &&
                              now < claim.preferred_until;
  return !is_for_another && std::ranges::count(claim.busy_hosts, worker.machine().host()) == 0 &&
         absl::AbsDuration(now - claim.last_start) >= start_gap_;
}

bool Queue::Claim::FitsIdle(const v1::Machine& machine) const {
  return std::ranges::any_of(wants,
                             [&](const auto& want) { return want.second.FitsIdle(machine); });
}

Queue::Need Queue::NeedOf(const v1::Job& job, const v1::RunPlan& plan) {
  const bool usual = plan.machine_id().empty();
  Need need = {.machine_id = usual ? job.machine_id() : plan.machine_id(),
               .gpu_model = usual ? job.gpu_model() : "",
               .gpus = job.spec().has_gpus() ? std::optional(job.spec().gpus()) : std::nullopt,
               .exclusive = plan.exclusive()};
  if (!plan.has_hardware()) return need;
  need.machine_id = plan.hardware().machine_id();
  need.gpu_model = plan.hardware().gpu_model();
  if (plan.hardware().has_gpus()) need.gpus = plan.hardware().gpus();
  return need;
}

Queue::Claim Queue::ClaimOf(const v1::Job& job) {
  Claim claim = {.submitter = job.submitter(), .revision = job.revision()};
  std::set<std::tuple<std::string, std::string, std::optional<int>>> kinds;
  for (int index = 0; index < job.runs_size(); ++index) {
    const Run& run = job.runs(index);
    if (run.has_start_time())
      claim.last_start = std::max(claim.last_start, FromProto(run.start_time()));
    if (run.state() == Run::STATE_RUNNING && !job.spec().parallel() && !run.plan().alongside())
      claim.busy_hosts.push_back(run.host());
    const absl::Time idle_since = run.state() == Run::STATE_RUNNING ? absl::InfiniteFuture()
                                  : run.has_end_time()              ? FromProto(run.end_time())
                                                                    : FromProto(run.queue_time());
    claim.preferred_until = std::max(claim.preferred_until, idle_since + kWaitForPreferredWorker);
    if (run.state() != Run::STATE_QUEUED) continue;
    if (++claim.runs == 1) claim.preferred_worker = run.plan().preferred_worker();
    claim.since = std::min(claim.since,
                           FromProto(run.has_queue_time() ? run.queue_time() : job.create_time()));
    Need need = NeedOf(job, run.plan());
    if (kinds.insert({need.machine_id, need.gpu_model, need.gpus}).second)
      claim.wants.emplace_back(index, std::move(need));
  }
  return claim;
}

void Queue::Put(const v1::Job& job) {
  const int64_t id = RowId(job.id());
  Remove(id);
  Claim claim = ClaimOf(job);
  if (claim.runs == 0) return;
  for (const auto& [index, need] : claim.wants) lines_[claim.submitter][need].emplace(id, index);
  claims_.emplace(id, std::move(claim));
}

void Queue::Remove(int64_t job) {
  const auto node = claims_.extract(job);
  if (!node) return;
  Lines& lines = lines_[node.mapped().submitter];
  for (const auto& [index, need] : node.mapped().wants) {
    lines[need].erase({job, index});
    if (lines[need].empty()) lines.erase(need);
  }
  if (lines.empty()) lines_.erase(node.mapped().submitter);
}

std::vector<const Queue::Lines*> Queue::InTurn() const {
  // Among those who have had no turn, the one with the oldest job goes first.
  std::map<std::pair<int64_t, Entry>, const Lines*> order;
  for (const auto& [submitter, lines] : lines_) {
    Entry oldest = *lines.begin()->second.begin();
    for (const auto& [need, line] : lines) oldest = std::min(oldest, *line.begin());
    const auto turn = last_turn_.find(submitter);
    order[{turn == last_turn_.end() ? 0 : turn->second, oldest}] = &lines;
  }
  const auto lines = std::views::values(order);
  return {lines.begin(), lines.end()};
}

std::map<Queue::Entry, const Queue::Need*> Queue::Candidates(const Lines& lines,
                                                             const v1::PollRequest& worker,
                                                             absl::Time now) const {
  const bool any_job = worker.one_run_of().empty();
  const int64_t only = RowId(worker.one_run_of());
  std::map<Entry, const Need*> candidates;
  for (const auto& [need, line] : lines) {
    if (!need.FitsIdle(worker.machine())) continue;
    // This skips only jobs that have begun, and there are about as many of those as slots.
    for (auto entry = line.lower_bound({only, 0});
         entry != line.end() && (any_job || entry->first == only); ++entry) {
      if (!MayStart(claims_.at(entry->first), worker, now)) continue;
      candidates[*entry] = &need;
      break;
    }
  }
  return candidates;
}

std::optional<Queue::Placement> Queue::Next(const v1::PollRequest& worker, const Load& load,
                                            absl::Time now) const {
  if (load.exclusive || load.runs >= worker.slots()) return std::nullopt;
  const v1::Machine& machine = worker.machine();
  const bool gets_one = !worker.shares_gpus() && !machine.gpus().empty();
  // Once a run is waiting for GPUs, later runs may not take any, or it might never get enough.
  bool gpus_promised = false;
  for (const Lines* lines : InTurn()) {
    for (const auto& [entry, need] : Candidates(*lines, worker, now)) {
      const int count = need->gpus.value_or(static_cast<int>(gets_one));
      if (count > 0 && gpus_promised) continue;
      // Likewise, nothing else starts while an exclusive run waits for the worker to become idle.
      if (need->exclusive && load.runs > 0) return std::nullopt;
      const auto gpus = PickGpus(machine, count, need->gpu_model, load.gpus);
      gpus_promised = gpus_promised || !gpus;
      if (!gpus) continue;
      Placement placement = {entry.first, claims_.at(entry.first).revision, entry.second, {}};
      for (const v1::Gpu* gpu : *gpus) placement.gpus.push_back(*gpu);
      return placement;
    }
  }
  return std::nullopt;
}

std::vector<int64_t> Queue::Front(size_t count) const {
  std::multimap<size_t, int64_t> by_round;
  for (const Lines* lines : InTurn()) {
    std::set<int64_t> own;
    for (const auto& [need, line] : *lines) {
      for (const Entry& entry : std::views::take(line, count)) own.insert(entry.first);
    }
    size_t round = 0;
    for (const int64_t job : own) by_round.emplace(round++, job);
  }
  std::vector<int64_t> jobs;
  for (const auto& [round, job] : std::views::take(by_round, count)) jobs.push_back(job);
  return jobs;
}

bool Queue::CouldServe(int64_t job, const v1::Machine& machine) const {
  const auto claim = claims_.find(job);
  return claim != claims_.end() && claim->second.FitsIdle(machine);
}

std::string Queue::WhyUnservable(const v1::Job& job, Machines machines) const {
  // A job that has its runs may be newer than this index, so its claim is computed afresh. A job
  // from a list has no runs, so the index is used.
  const auto known = claims_.find(RowId(job.id()));
  const Claim claim = job.runs().empty() && known != claims_.end() ? known->second : ClaimOf(job);
  const auto serves = [&](const v1::Machine* machine) { return claim.FitsIdle(*machine); };
  if (claim.runs == 0 || std::ranges::any_of(machines, serves)) return "";
  const Need& need = claim.wants.front().second;
  const auto is_like = [&](const v1::Machine* machine) { return machine->id() == need.machine_id; };
  if (!need.machine_id.empty() && std::ranges::none_of(machines, is_like)) {
    return StrCat("its next run needs a machine of the kind ", need.machine_id.substr(0, 6),
                  ", and no such worker is taking runs. Start one, or cancel the job");
  }
  if (machines.empty()) return "no worker is taking runs. Start one: twinrun worker";
  std::set<std::string> offers;
  for (const v1::Machine* machine : machines) offers.insert(DescribeGpus(*machine));
  return StrCat("no worker", need.machine_id.empty() ? "" : " of its kind", " has ",
                Counted(need.gpus.value_or(0), "GPU"), " of ",
                need.gpu_model.empty() ? "one model" : "the model " + need.gpu_model,
                " (they have: ", absl::StrJoin(offers, "; "), "). Start one, or cancel the job");
}

Queue::Totals Queue::Count(Machines machines) const {
  Totals totals;
  std::map<Need, bool> servable;
  const auto is_servable = [&](const std::pair<int, Need>& want) {
    const auto [known, is_new] = servable.try_emplace(want.second);
    const auto fits = [&](const v1::Machine* machine) { return want.second.FitsIdle(*machine); };
    if (is_new) known->second = std::ranges::any_of(machines, fits);
    return known->second;
  };
  for (const auto& [job, claim] : claims_) {
    totals.runs += claim.runs;
    totals.oldest = std::min(totals.oldest, claim.since);
    if (std::ranges::none_of(claim.wants, is_servable)) ++totals.unservable;
  }
  return totals;
}

}  // namespace twinrun
