#include "server/scheduling/queue.h"

#include <algorithm>
#include <ranges>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "audit/job/gpus.h"
#include "audit/job/nodes.h"
#include "platform/proto_time.h"
#include "platform/text.h"
#include "server/storage/store.h"

namespace twinrun {

namespace {

using absl::StrCat;
using v1::Run;

constexpr absl::Duration kWaitForPreferredWorker = absl::Seconds(30);

std::string WhyNot(const Need& need, Queue::Machines machines) {
  const auto& [machine_id, gpu_model] = need.kinds[0];
  const auto fitting =
      std::ranges::count_if(machines, [&](const auto* machine) { return need.FitsIdle(*machine); });
  if (fitting > 0) {
    return StrCat("each of its runs needs ", need.nodes(), " workers",
                  machine_id.empty() ? "" : " of the kinds that its first run had", ", and ",
                  fitting, " would do. Start more, or cancel the job");
  }
  const auto is_like = [&](const v1::Machine* machine) { return machine->id() == machine_id; };
  if (!machine_id.empty() && std::ranges::none_of(machines, is_like)) {
    return StrCat("its next run needs a machine of the kind ", machine_id.substr(0, 6),
                  ", and no such worker is taking runs. Start one, or cancel the job");
  }
  if (machines.empty()) return "no worker is taking runs. Start one: twinrun worker";
  if (!need.gpus) {
    return StrCat(machines[0]->host(), " has lost its GPUs. ", machines[0]->gpu_problem(),
                  " Then restart its worker, or submit the job with --gpus 0");
  }
  std::set<std::string> offers;
  for (const v1::Machine* machine : machines) offers.insert(DescribeGpus(*machine));
  return StrCat("no worker", machine_id.empty() ? "" : " of its kind", " has ",
                Counted(*need.gpus, "GPU"), " of ",
                gpu_model.empty() ? "one model" : "the model " + gpu_model,
                " (they have: ", absl::StrJoin(offers, "; "), "). Start one, or cancel the job");
}

}  // namespace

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

Queue::Claim Queue::ClaimOf(const v1::Job& job) {
  Claim claim = {.submitter = job.submitter(), .revision = job.revision()};
  std::set<std::pair<std::vector<Need::Kind>, std::optional<int>>> kinds;
  for (int index = 0; index < job.runs_size(); ++index) {
    const Run& run = job.runs(index);
    if (run.has_start_time() && FromProto(run.start_time()) >= claim.last_start) {
      claim.last_start = FromProto(run.start_time());
      if (!run.nodes().empty()) claim.last_workers = WorkersOf(run);
    }
    if (run.state() == Run::STATE_RUNNING && !job.spec().parallel() && !run.plan().alongside()) {
      for (int node = 0; node < std::max(run.nodes_size(), 1); ++node)
        claim.busy_hosts.push_back(HostOf(run, node));
    }
    const absl::Time idle_since = run.state() == Run::STATE_RUNNING ? absl::InfiniteFuture()
                                  : run.has_end_time()              ? FromProto(run.end_time())
                                                                    : FromProto(run.queue_time());
    claim.preferred_until = std::max(claim.preferred_until, idle_since + kWaitForPreferredWorker);
    if (run.state() != Run::STATE_QUEUED) continue;
    if (++claim.runs == 1) claim.preferred_worker = run.plan().preferred_worker();
    claim.since = std::min(claim.since,
                           FromProto(run.has_queue_time() ? run.queue_time() : job.create_time()));
    Need need = Need::Of(job, run.plan());
    if (kinds.insert({need.kinds, need.gpus}).second)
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

std::map<Queue::Entry, const Need*> Queue::Candidates(const Lines& lines,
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

std::optional<Queue::Placement> Queue::Next(const Offer& offer,
                                            absl::FunctionRef<std::vector<Offer>()> others,
                                            absl::Time now) const {
  const v1::PollRequest& worker = *offer.worker;
  if (offer.load->exclusive || offer.load->runs >= worker.slots()) return std::nullopt;
  // Once a run is waiting for GPUs, later runs may not take any, or it might never get enough.
  bool gpus_promised = false;
  for (const Lines* lines : InTurn()) {
    for (const auto& [entry, need] : Candidates(*lines, worker, now)) {
      if (need->GpusOn(worker) > 0 && gpus_promised) continue;
      const Claim& claim = claims_.at(entry.first);
      Placement placement = {entry.first, claim.revision, entry.second, {}};
      if (need->IsSimple(worker)) {
        // Likewise, nothing else starts while an exclusive run waits for the worker to be idle.
        if (need->exclusive && offer.load->runs > 0) return std::nullopt;
        if (std::optional<Seat> seat = SeatAlone(*need, offer)) placement.seats = {*seat};
        gpus_promised = gpus_promised || placement.seats.empty();
      } else {
        std::vector<Offer> offers = others();
        std::erase_if(offers, [&](const Offer& other) {
          return std::ranges::count(claim.busy_hosts, other.worker->machine().host()) > 0;
        });
        offers.insert(offers.begin(), offer);
        Seating seating = SeatTogether(*need, offers, claim.last_workers);
        // No run holds some nodes while it waits for more, so none can block another for ever. The
        // first in turn keeps free workers idle instead, or smaller runs would always take them.
        if (seating.seats.empty() && seating.waits_for_first) return std::nullopt;
        placement.seats = std::move(seating.seats);
      }
      if (!placement.seats.empty()) return placement;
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
  const auto is_served = [&](const auto& want) { return CanSeat(want.second, machines); };
  if (claim.runs == 0 || std::ranges::any_of(claim.wants, is_served)) return "";
  return WhyNot(claim.wants.front().second, machines);
}

Queue::Totals Queue::Count(Machines machines) const {
  Totals totals;
  std::map<Need, bool> servable;
  const auto is_servable = [&](const std::pair<int, Need>& want) {
    const auto [known, is_new] = servable.try_emplace(want.second);
    if (is_new) known->second = CanSeat(want.second, machines);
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
