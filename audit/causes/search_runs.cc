#include "audit/causes/search_runs.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "audit/job/abilities.h"
#include "audit/verdict/obstacle.h"

namespace twinrun {
namespace {

using absl::StrCat;

// After a snapshot, at least this many steps must match the twins' before any is traced.
constexpr int64_t kCheckedSteps = 4;
// A trial also takes the steps that a first replay traces before the divergence.
constexpr int64_t kStepsBeforeTrial = 4;
// The probe keeps no snapshot before this step.
constexpr int64_t kFirstSnapshot = 32;

// Returns the step of the snapshot that the run went on from, or nothing.
std::string SnapshotOf(const v1::Run& run) {
  const auto* loaded = FindObservation(run.outcome(), v1::Observation::KIND_SNAPSHOT_LOADED);
  return loaded == nullptr ? "" : loaded->subject();
}

// The step of a race varies, so in training any traced step will do.
bool Recurs(const v1::Divergence& expected, const v1::Report& report, const v1::Replay& replay) {
  const auto is_in_steps = [](const v1::Divergence& one) {
    return one.component() != v1::OUTPUT && one.component() != v1::EVALUATION &&
           one.component() != v1::STEP_COUNT && !one.after_last_step();
  };
  if (!report.has_divergence()) return false;
  const v1::Divergence& found = report.divergence();
  if (is_in_steps(expected)) return is_in_steps(found) && found.step() >= replay.first_step();
  return found.component() == expected.component() && found.name() == expected.name() &&
         found.step() == expected.step();
}

}  // namespace

SearchRuns::SearchRuns(Lab& lab, const v1::Report& twins, std::string prefix)
    : lab_(lab), twins_(twins), prefix_(std::move(prefix)) {
  if (twins.coverage().streams() != 1) return;
  for (const std::string& name : twins.divergence().runs()) {
    const v1::Run& twin = *lab.Find(name);
    const bool has_snapshots = twin.plan().keep_snapshots() || twin.plan().skip_to() > 0;
    if (has_snapshots && HasAbility(twin, v1::Probe::ABILITY_ANSWER_CALLS) &&
        (keeper_ == nullptr || twin.end_time().seconds() > keeper_->end_time().seconds()))
      keeper_ = &twin;
  }
}

const v1::Report* SearchRuns::Compare(std::vector<v1::RunPlan>& plans) {
  return Run(plans, nullptr);
}

const v1::Report* SearchRuns::CompareReplays(std::vector<v1::RunPlan>& plans,
                                             const v1::Divergence& divergence) {
  return Run(plans, &divergence);
}

const v1::Report* SearchRuns::InOrder(std::vector<v1::RunPlan>& plans) {
  if (std::ranges::count(plans[0].pins(), v1::Pin::KIND_SAME_VALUE, &v1::Pin::kind) > 0) {
    plans[0].set_gives_values(true);
    if (!lab_.Complete({plans[0]})) return nullptr;
    for (size_t i = 1; i < plans.size(); ++i)
      plans[i].set_preferred_worker(lab_.Find(plans[0].name())->worker());
  }
  return lab_.Compare(plans);
}

std::string SearchRuns::Check(const std::vector<v1::RunPlan>& plans, const v1::Report& report,
                              const v1::Divergence* expected) {
  if (report.has_obstacle()) return "they did not get as far as the divergence";
  std::set<std::string> snapshots;
  for (const v1::RunPlan& plan : plans) {
    // A run that was no longer needed has not started.
    if (lab_.Find(plan.name())->attempt() == 0) continue;
    snapshots.insert(SnapshotOf(*lab_.Find(plan.name())));
    const v1::Report* against = lab_.Compare({keeper_->plan(), plan});
    const int64_t matched = against == nullptr          ? 0
                            : against->has_divergence() ? against->divergence().step() - 1
                                                        : against->steps_compared();
    if (matched < plan.skip_to() + kCheckedSteps) return "they did not match the twins";
  }
  if (snapshots.size() > 1) return "they did not all get the snapshot";
  if (expected != nullptr && !Recurs(*expected, report, plans[0].replay()))
    return "they did not show the divergence";
  return "";
}

const v1::Report* SearchRuns::Run(std::vector<v1::RunPlan>& plans, const v1::Divergence* expected) {
  for (v1::RunPlan& plan : plans) plan.set_name(prefix_ + plan.name());
  // The twins agree only up to their own divergence, even if pins have moved it on since.
  int64_t first_step = twins_.divergence().step() - kStepsBeforeTrial;
  if (plans[0].has_replay()) first_step = std::min(first_step, plans[0].replay().first_step());
  const int64_t latest = first_step - 1 - kCheckedSteps;
  if (keeper_ == nullptr || latest <= kFirstSnapshot) return InOrder(plans);
  // Twins that repeat a window of a record have only the snapshot that they began at.
  const int64_t skip_to = keeper_->plan().has_rewind() ? keeper_->plan().skip_to() : latest;
  if (skip_to > latest) return InOrder(plans);

  std::vector<v1::RunPlan> near = plans;
  for (v1::RunPlan& plan : near) {
    plan.set_name("near-" + plan.name());
    plan.set_skip_to(skip_to);
    plan.set_preferred_worker(keeper_->worker());
  }
  const v1::Report* report = InOrder(near);
  if (report == nullptr) return nullptr;
  const std::string failure = Check(near, *report, expected);
  if (failure.empty()) {
    const std::string snapshot = SnapshotOf(*lab_.Find(near[0].name()));
    if (snapshot.empty()) {
      keeper_ = nullptr;
      note_ = "Replays and trials began at the first step, since their worker had no snapshot.";
    } else if (note_.empty()) {
      note_ = StrCat("Replays and trials went on from a snapshot of step ", snapshot, ".");
    }
    plans = std::move(near);
    return report;
  }
  keeper_ = nullptr;
  note_ = StrCat("Runs from a snapshot were made again from the first step, since ", failure, ".");
  lab_.AllowMore(static_cast<int>(near.size()));
  return InOrder(plans);
}

}  // namespace twinrun
