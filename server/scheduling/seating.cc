#include "server/scheduling/seating.h"

#include <algorithm>
#include <map>

#include "audit/job/gpus.h"
#include "audit/job/nodes.h"

namespace twinrun {
namespace {

bool Has(const std::vector<std::string>& list, const std::string& item) {
  return std::ranges::find(list, item) != list.end();
}

// A worker that has lost all of its GPUs would run on the CPU a job that expects one.
bool Fits(const Need& need, const Need::Kind& kind, const v1::Machine& machine) {
  const bool lost_gpus = machine.gpus().empty() && !machine.gpu_problem().empty();
  return (kind.machine_id.empty() || kind.machine_id == machine.id()) &&
         (need.gpus || !lost_gpus) && PickGpus(machine, need.gpus.value_or(0), kind.gpu_model, {});
}

std::optional<Seat> SeatOf(const Need& need, int node, const v1::PollRequest& worker,
                           const Load& load) {
  const v1::Machine& machine = worker.machine();
  if (load.exclusive || load.runs >= worker.slots() || (need.exclusive && load.runs > 0) ||
      !Fits(need, need.kinds[node], machine) || Has(need.avoided, worker.worker()) ||
      Has(need.avoided, machine.host()) ||
      (!need.places.empty() && need.places[node].first != worker.worker()))
    return std::nullopt;
  std::vector<std::string> taken = load.gpus;
  for (const v1::Gpu& gpu : machine.gpus()) {
    if (Has(need.avoided, gpu.uuid()) ||
        (!need.places.empty() && !Has(need.places[node].second, gpu.uuid())))
      taken.push_back(gpu.uuid());
  }
  const auto gpus = PickGpus(machine, need.GpusOn(worker), need.kinds[node].gpu_model, taken);
  if (!gpus) return std::nullopt;
  Seat seat = {worker.worker(), machine.host(), machine.id(), {}};
  for (const v1::Gpu* gpu : *gpus) seat.gpus.push_back(*gpu);
  return seat;
}

enum class When { kNow, kOnceIdle };

// Returns a seat for each node, or none.
std::vector<Seat> Gather(const Need& need, std::span<const Offer> offers,
                         const std::vector<std::string>& earlier, When when) {
  const Load idle;
  std::vector<Seat> seats(offers[0].worker->hosts_all_nodes() ? 1 : need.nodes());
  std::vector<bool> is_used(offers.size());
  const auto take = [&](size_t node, size_t i) {
    if (is_used[i]) return false;
    std::optional<Seat> seat = SeatOf(need, static_cast<int>(node), *offers[i].worker,
                                      when == When::kNow ? *offers[i].load : idle);
    if (!seat) return false;
    seats[node] = *std::move(seat);
    is_used[i] = true;
    return true;
  };
  for (size_t i = 0; i < offers.size(); ++i) {
    const size_t node = std::ranges::find(earlier, offers[i].worker->worker()) - earlier.begin();
    if (node < std::min(earlier.size(), seats.size())) take(node, i);
  }
  for (size_t node = 0; node < seats.size(); ++node) {
    for (size_t i = 0; i < offers.size() && seats[node].worker.empty(); ++i) take(node, i);
    if (seats[node].worker.empty()) return {};
  }
  return seats;
}

Need OfOneKind(Need need, const std::string& machine_id) {
  for (Need::Kind& kind : need.kinds) kind.machine_id = machine_id;
  return need;
}

}  // namespace

void Load::Add(const v1::Run& run, int node) {
  if (!run_ids.insert(run.id()).second) return;
  ++runs;
  std::ranges::copy(GpusOf(run, node), std::back_inserter(gpus));
  exclusive = exclusive || run.plan().exclusive();
}

void Load::Remove(const v1::Run& run, int node) {
  if (run_ids.erase(run.id()) == 0) return;
  --runs;
  for (const std::string& gpu : GpusOf(run, node)) std::erase(gpus, gpu);
  exclusive = exclusive && !run.plan().exclusive();
}

bool IsUnbound(const v1::Job& job) {
  const auto has_left_nothing = [](const v1::Run& run) {
    return run.state() == v1::Run::STATE_QUEUED && run.looks() == 0;
  };
  return job.machine_id().empty() ||
         (!job.node_kinds().empty() && std::ranges::all_of(job.runs(), has_left_nothing));
}

Need Need::Of(const v1::Job& job, const v1::RunPlan& plan) {
  Need need = {
      .kinds = std::vector(NodesOf(job.spec(), plan), Kind{job.machine_id(), job.gpu_model()}),
      .gpus = job.spec().has_gpus() ? std::optional(job.spec().gpus()) : std::nullopt,
      .exclusive = plan.exclusive(),
      .avoided = {plan.avoided_devices().begin(), plan.avoided_devices().end()}};
  for (int node = 0; node < std::min(need.nodes(), job.node_kinds_size()); ++node)
    need.kinds[node] = {job.node_kinds(node).machine_id(), job.node_kinds(node).gpu_model()};
  if (IsUnbound(job)) std::ranges::fill(need.kinds, Kind());
  if (!plan.machine_id().empty()) std::ranges::fill(need.kinds, Kind{plan.machine_id(), ""});
  if (plan.has_hardware()) {
    std::ranges::fill(need.kinds, Kind{plan.hardware().machine_id(), plan.hardware().gpu_model()});
    if (plan.hardware().has_gpus()) need.gpus = plan.hardware().gpus();
  }
  for (const v1::Run& run : job.runs()) {
    if (plan.place_of().empty() || run.plan().name() != plan.place_of()) continue;
    for (const std::string& worker : WorkersOf(run))
      need.places.emplace_back(worker, GpusOf(run, static_cast<int>(need.places.size())));
    need.places.resize(need.nodes());
    need.avoided.clear();
  }
  return need;
}

bool Need::IsSimple(const v1::PollRequest& worker) const {
  return (nodes() == 1 || worker.hosts_all_nodes()) && avoided.empty() && places.empty();
}

bool Need::FitsIdle(const v1::Machine& machine) const {
  return std::ranges::any_of(kinds, [&](const Kind& kind) { return Fits(*this, kind, machine); });
}

int Need::GpusOn(const v1::PollRequest& worker) const {
  const bool gets_one = !worker.shares_gpus() && !worker.machine().gpus().empty();
  return gpus.value_or(static_cast<int>(gets_one)) * (worker.hosts_all_nodes() ? nodes() : 1);
}

std::optional<Seat> SeatAlone(const Need& need, const Offer& offer) {
  return SeatOf(need, 0, *offer.worker, *offer.load);
}

Seating SeatTogether(Need need, std::span<const Offer> offers,
                     const std::vector<std::string>& earlier) {
  const auto is_possible = [&](const Need& some) {
    return !Gather(some, offers, {}, When::kOnceIdle).empty();
  };
  if (!is_possible(need)) {
    need.avoided.clear();
    need.places.clear();
    if (!is_possible(need)) return {};
  }
  if (need.kinds[0].machine_id.empty()) {
    std::set<std::string> ids;
    for (const Offer& offer : offers) ids.insert(offer.worker->machine().id());
    if (std::ranges::any_of(ids, [&](const auto& id) { return is_possible(OfOneKind(need, id)); }))
      need = OfOneKind(need, offers[0].worker->machine().id());
  }
  const std::vector<Seat> later = Gather(need, offers, {}, When::kOnceIdle);
  return {Gather(need, offers, earlier, When::kNow),
          std::ranges::count(later, offers[0].worker->worker(), &Seat::worker) > 0};
}

bool CanSeat(const Need& need, std::span<const v1::Machine* const> machines) {
  std::map<Need::Kind, int> wanted;
  for (const Need::Kind& kind : need.kinds) ++wanted[kind];
  return std::ranges::all_of(wanted, [&](const auto& kind) {
    const auto fits = [&](const v1::Machine* machine) { return Fits(need, kind.first, *machine); };
    return std::ranges::count_if(machines, fits) >= kind.second;
  });
}

}  // namespace twinrun
