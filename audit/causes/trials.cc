#include "audit/causes/trials.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "audit/causes/catalogue.h"
#include "audit/causes/replays.h"
#include "audit/planning/looks.h"

namespace twinrun {
namespace {

// The trial of a short script takes the steps that the first twin took in this time, so it can show
// later divergences.
constexpr double kTrialSeconds = 300;

}  // namespace

MatchLength MatchLength::Of(const v1::Divergence& divergence) {
  if (divergence.component() == v1::OUTPUT) return {Stage::kSaves, divergence.step()};
  if (divergence.component() == v1::EVALUATION) return {Stage::kEvaluation, divergence.step()};
  return {divergence.after_last_step() ? Stage::kClosing : Stage::kSteps, divergence.step()};
}

std::string MatchLength::Where() const {
  if (stage == Stage::kSaves) return "in what they save";
  if (stage == Stage::kEvaluation) return "in evaluation";
  return stage == Stage::kClosing ? "after the last step" : absl::StrCat("at step ", step);
}

Trials::Trials(SearchRuns& search)
    : search_(search), lab_(search.lab()), first_(*lab_.Find(search.twins().divergence().runs(0))) {
  const v1::Report& twins = search.twins();
  trials_.push_back({.pins = {}, .report = &twins, .length = MatchLength::Of(twins.divergence())});
}

v1::RunPlan Trials::Plan(const std::vector<v1::Pin>& pins) const {
  int64_t furthest = 0;
  for (const Trial& trial : trials_)
    furthest = std::max(furthest, trial.report->divergence().step());
  // A file is compared as the run leaves it, so the trial must take every step.
  if (twins().report->divergence().may_be_timing()) furthest = std::max(furthest, first_.steps());
  const double seconds = OutlastsLook(first_) || first_.plan().has_rewind() ? 0 : kTrialSeconds;
  v1::RunPlan plan = PlanLike(lab_.job(), first_, seconds, furthest + kStepsAfterDivergence);
  plan.set_level(v1::LEVEL_FULL);
  plan.set_scramble_memory(plan.settings().empty());
  for (const v1::Pin& pin : pins) {
    *plan.add_pins() = pin;
    if (pin.kind() == v1::Pin::KIND_HASH_SEED) plan.add_settings(v1::SETTING_HASH_SEED);
  }
  return plan;
}

// Whether this is a new difference that may only be a time, and so is no reason to search on. It
// cannot be a time if the runs were given equal durations.
bool Trials::IsOnlyInDoubt(const v1::Divergence& divergence) const {
  return divergence.may_be_timing() && divergence.name() != twins().report->divergence().name() &&
         std::ranges::count(first_.plan().pins(), v1::Pin::KIND_DURATIONS, &v1::Pin::kind) == 0;
}

const Trial* Trials::Run(const std::vector<v1::Pin>& pins) {
  v1::RunPlan plan = Plan(pins);
  const std::string with = DescribePins(pins, " and ");
  plan.set_purpose(
      pins.empty()
          ? "trying it unchanged"
          : absl::StrCat("trying it with ",
                         pins.size() > 2 ? absl::StrCat(pins.size(), " suspects pinned") : with));
  const auto compare = [&](int count) {
    std::vector<v1::RunPlan> plans = Copies(plan, absl::StrCat("trial", trials_.size()), count);
    return search_.Compare(plans);
  };
  const v1::Report* report = compare(2);
  if (report != nullptr && report->verdict() == v1::IDENTICAL && runs_ > 2) report = compare(runs_);
  if (report == nullptr) return nullptr;
  Trial& trial = trials_.emplace_back(pins, report);
  const v1::Divergence& original = twins().report->divergence();
  // A pin can also change how long the script trains, and a run that never got there shows nothing.
  const bool got_there = ShowsAtEnd(original) ? original.component() == v1::STEP_COUNT ||
                                                    report->coverage().outputs() > 0 ||
                                                    !report->coverage().stopped_early()
                                              : report->steps_compared() >= original.step();
  const bool in_doubt = IsOnlyInDoubt(report->divergence());
  if (report->has_divergence() && !in_doubt) {
    trial.length = MatchLength::Of(report->divergence());
  } else if ((report->verdict() == v1::IDENTICAL || in_doubt) && got_there) {
    if (in_doubt) {
      notes_.push_back(absl::StrCat("Runs that match in all else still differ in ",
                                    report->divergence().name(),
                                    ", which may be a time. A check of the mended script tells."));
    }
    trial.length.stage = MatchLength::Stage::kMatched;
  } else {
    notes_.push_back(absl::StrCat("The trial with ", pins.empty() ? "no change" : with,
                                  " showed nothing: ",
                                  report->has_obstacle() ? report->obstacle().summary()
                                                         : "its runs never got to the divergence",
                                  "."));
  }
  return &trial;
}

const Trial* Trials::FellShort(const std::vector<v1::Pin>& pins, MatchLength goal) const {
  for (const Trial& trial : trials_) {
    const auto has = [&](const v1::Pin& pin) {
      return std::ranges::any_of(trial.pins,
                                 [&](const v1::Pin& own) { return IsSamePin(own, pin); });
    };
    if (trial.length.stage != MatchLength::Stage::kFailed && trial.length < goal &&
        std::ranges::all_of(pins, has))
      return &trial;
  }
  return nullptr;
}

}  // namespace twinrun
