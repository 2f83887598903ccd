#include "audit/kinds/check/elsewhere.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "audit/causes/trials.h"
#include "audit/job/gpus.h"
#include "audit/job/nodes.h"
#include "audit/verdict/places.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;
using Devices = std::vector<std::string>;

// A script that differs only now and then could get a device blamed by chance, at most this often.
constexpr double kMostChance = 0.02;
constexpr int kMostRuns = 14;

// The chance that `differing` runs, picked at random among them all, would all be on the device.
double ChanceOf(int differing, int on_device, int elsewhere) {
  double chance = 1;
  for (int i = 0; i < differing; ++i) chance *= 1.0 * (on_device - i) / (on_device + elsewhere - i);
  return chance;
}

bool Uses(const v1::Run& run, const std::string& device) {
  for (int node = 0; const std::string& worker : WorkersOf(run)) {
    if (worker == device || HostOf(run, node) == device ||
        std::ranges::count(GpusOf(run, node), device) > 0)
      return true;
    ++node;
  }
  return false;
}

class DeviceSearch {
 public:
  explicit DeviceSearch(SearchRuns& search)
      : lab_(search.lab()),
        divergence_(search.twins().divergence()),
        twins_{lab_.Find(divergence_.runs(0)), lab_.Find(divergence_.runs(1))},
        plan_(Trials(search).Plan({})) {
    // What the twins did without it, the further runs must do too.
    plan_.set_scramble_memory(false);
  }

  bool Run(v1::Report& report) {
    const std::optional<int> odd = OddTwin();
    if (!odd) return false;
    const v1::Run& twin = *twins_[*odd];
    const std::string device = devices_[*odd];
    int differing =
        devices_[0] == devices_[1] && Matches(*twins_[1 - *odd], usual_) == false ? 2 : 1;
    int on_device = devices_[0] == devices_[1] ? 2 : 1;
    int elsewhere = 3 - on_device;
    while (ChanceOf(differing, on_device, elsewhere) > kMostChance &&
           on_device + elsewhere < kMostRuns) {
      const bool is_there = 2 * on_device <= elsewhere;
      const v1::Run* run = is_there ? Again(twin, StrCat("there-", ++on_device))
                                    : Elsewhere({device}, StrCat("elsewhere-", ++elsewhere + 1));
      const std::optional<bool> same = run == nullptr ? std::nullopt : Matches(*run, usual_);
      if (!same || Uses(*run, device) != is_there || (!*same && !is_there)) return false;
      differing += *same ? 0 : 1;
    }
    const std::string evidence =
        StrCat(differing, " of ", Counted(on_device, "run"), " on it differed, and ",
               Counted(elsewhere, "run"), " on other devices of its kind all matched");
    if (ChanceOf(differing, on_device, elsewhere) > kMostChance) {
      report.add_warnings(
          StrCat(device, " may be faulty, or the script may differ only rarely: ", evidence, "."));
      return false;
    }
    v1::SuspectDevice& suspect = *report.add_suspect_devices();
    suspect.set_device(device);
    suspect.set_evidence(evidence);
    return true;
  }

 private:
  // A GPU if it is known which, and else a host. Workers that share their only host go by their
  // ids.
  std::string DeviceOf(const v1::Run& twin,
                       const std::map<std::string, v1::Machine>& workers) const {
    const RankPlace place = PlaceOfRank(twin, divergence_.rank());
    const int node = std::min(place.node.value_or(0), std::max(twin.nodes_size() - 1, 0));
    const Devices gpus = GpusOf(twin, node);
    for (const std::string& gpu : gpus) {
      if (absl::StrContains(place.device, gpu) ||
          (gpus.size() == 1 && place.device.starts_with("cuda")))
        return gpu;
    }
    const bool has_other_hosts = std::ranges::any_of(workers, [&](const auto& worker) {
      return worker.second.id() == lab_.job().machine_id() &&
             worker.second.host() != HostOf(twin, node);
    });
    return has_other_hosts ? HostOf(twin, node) : WorkersOf(twin)[node];
  }

  bool CanAvoid(const Devices& devices, const std::map<std::string, v1::Machine>& workers) const {
    const auto is_avoided = [&](const std::string& name) {
      return std::ranges::count(devices, name) > 0;
    };
    const auto would_do = [&](const auto& worker) {
      const v1::Machine& machine = worker.second;
      return machine.id() == lab_.job().machine_id() && !is_avoided(worker.first) &&
             !is_avoided(machine.host()) &&
             PickGpus(machine, twins_[0]->gpus_size(), lab_.job().gpu_model(), devices);
    };
    return std::ranges::count_if(workers, would_do) >= std::max(twins_[0]->nodes_size(), 1);
  }

  // Returns which twin is unlike a run elsewhere, and sets `usual_` to that run.
  std::optional<int> OddTwin() {
    // The first run's plan keeps the choice, since workers come and go.
    const v1::Run* begun = lab_.Find("elsewhere-1");
    const v1::Run* repeated = lab_.Find("again-1");
    if (begun != nullptr || repeated != nullptr) {
      const auto& named = (repeated != nullptr ? repeated : begun)->plan().avoided_devices();
      devices_.assign(named.begin(), named.end());
    } else if (lab_.context().workers && lab_.asked() == lab_.job().runs_size()) {
      const std::map<std::string, v1::Machine> workers = lab_.context().workers();
      devices_ = {DeviceOf(*twins_[0], workers), DeviceOf(*twins_[1], workers)};
      if (!CanAvoid(devices_, workers))
        return devices_[0] != devices_[1] && CanAvoid({devices_[0]}, workers) ? UnsteadyTwin()
                                                                              : std::nullopt;
    }
    if (devices_.size() != 2) return std::nullopt;
    if (repeated != nullptr) return UnsteadyTwin();
    usual_ = Elsewhere(devices_, "elsewhere-1");
    if (usual_ == nullptr || Uses(*usual_, devices_[0]) || Uses(*usual_, devices_[1]))
      return std::nullopt;
    const std::array same = {Matches(*twins_[0], usual_), Matches(*twins_[1], usual_)};
    if (!same[0] || !same[1] || (same[0] == same[1] && devices_[0] != devices_[1]))
      return std::nullopt;
    return *same[1] ? 0 : 1;
  }

  // With only the twins' two devices, the odd one is that which does not repeat its own bits.
  std::optional<int> UnsteadyTwin() {
    std::array<const v1::Run*, 2> again = {};
    std::array<std::optional<bool>, 2> same;
    for (const int side : {0, 1}) {
      again[side] = Again(*twins_[side], StrCat("again-", side + 1));
      if (again[side] == nullptr || !Uses(*again[side], devices_[side])) return std::nullopt;
      same[side] = Matches(*twins_[side], again[side]);
    }
    if (!same[0] || !same[1] || same[0] == same[1]) return std::nullopt;
    const int odd = *same[0] ? 1 : 0;
    usual_ = again[1 - odd];
    return odd;
  }

  const v1::Run* Complete(v1::RunPlan plan, const std::string& name, const Devices& avoided) {
    plan.set_name(name);
    plan.mutable_avoided_devices()->Assign(avoided.begin(), avoided.end());
    return lab_.Complete({plan}) ? lab_.Find(name) : nullptr;
  }

  const v1::Run* Elsewhere(const Devices& avoided, const std::string& name) {
    v1::RunPlan plan = plan_;
    plan.set_purpose("trying it on other hardware");
    return Complete(plan, name, avoided);
  }

  // A place goes before the devices to avoid, which here only keep the twins' for OddTwin.
  const v1::Run* Again(const v1::Run& twin, const std::string& name) {
    v1::RunPlan plan = plan_;
    plan.set_purpose("trying it on the same hardware again");
    plan.set_place_of(twin.plan().name());
    return Complete(plan, name, devices_);
  }

  // Whether they match beyond the twins' divergence. Empty if they did not get there.
  std::optional<bool> Matches(const v1::Run& one, const v1::Run* other) {
    const v1::Report* report = lab_.Compare({other->plan(), one.plan()});
    if (report == nullptr || report->has_obstacle()) return std::nullopt;
    return !report->has_divergence() || report->divergence().may_be_timing();
  }

  Lab& lab_;
  const v1::Divergence& divergence_;
  const std::array<const v1::Run*, 2> twins_;
  v1::RunPlan plan_;
  // Those on which the twins' difference began.
  Devices devices_;
  const v1::Run* usual_ = nullptr;
};

}  // namespace

bool BlameDevice(SearchRuns& search, v1::Report& report) {
  const v1::Divergence& divergence = search.twins().divergence();
  if (divergence.component() == v1::OUTPUT || divergence.may_be_timing()) return false;
  return DeviceSearch(search).Run(report);
}

}  // namespace twinrun
