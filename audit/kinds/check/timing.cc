#include "audit/kinds/check/timing.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>

#include "absl/strings/str_cat.h"
#include "audit/compare/results.h"
#include "audit/job/abilities.h"
#include "audit/verdict/headline.h"
#include "audit/verdict/obstacle.h"

namespace twinrun {
namespace {

v1::RunPlan WithEqualTimes(const v1::Job& job, const v1::Run& run) {
  v1::RunPlan plan = PlanLike(job, run, std::numeric_limits<double>::infinity(), 0);
  plan.set_stop_after(run.plan().stop_after());
  plan.add_pins()->set_kind(v1::Pin::KIND_DURATIONS);
  plan.set_purpose("telling times from results");
  return plan;
}

RunResults ResultsOf(const Lab& lab, const std::string& name) {
  const v1::Run& run = *lab.Find(name);
  return ReadResults(lab.job().spec(), run, lab.context(),
                     ScanTraces(lab.context().files(run, trace::kFileSuffix)));
}

Doubts DoubtsBetween(const Lab& lab, const std::string& first, const std::string& second,
                     Tolerance tolerance) {
  return CompareResults(lab.job().spec(), {ResultsOf(lab, first), ResultsOf(lab, second)},
                        tolerance)
      .doubts;
}

// Returns the file and line of a time limit that ended a loop at another turn on the pinned clock.
// Such a loop's results follow the clock but are not times, unless both twins traced them to one.
std::optional<std::string> DecidingTimeLimit(const Lab& lab, const std::vector<v1::RunPlan>& twins,
                                             const std::string& pinned_name) {
  std::array runs = {ResultsOf(lab, twins[0].name()), ResultsOf(lab, twins[1].name())};
  const v1::Results pinned = ResultsOf(lab, pinned_name).files.value_or(v1::Results());
  std::set<std::string> lines;
  for (RunResults& run : runs) {
    if (!run.files) continue;
    for (const auto& [line, count] : run.files->time_limits()) {
      const auto other = pinned.time_limits().find(line);
      if (other == pinned.time_limits().end() || other->second != count) lines.insert(line);
    }
    for (v1::ResultFile& file : *run.files->mutable_files()) {
      for (v1::ResultField& field : *file.mutable_fields()) {
        if (!field.origin().empty()) field.set_origin("any time");
      }
    }
  }
  if (lines.empty() ||
      CompareResults(lab.job().spec(), runs, Tolerance::kKnownTimes).doubts.empty())
    return std::nullopt;
  return *lines.begin();
}

std::set<std::string> FindTiming(const Lab& lab, const std::vector<v1::RunPlan>& twins,
                                 const std::vector<v1::RunPlan>& pinned) {
  const Doubts left =
      DoubtsBetween(lab, pinned[0].name(), pinned[1].name(), Tolerance::kKnownTimes);
  std::set<std::string> timing;
  for (const v1::RunPlan& twin : twins) {
    const Doubts changed = DoubtsBetween(lab, twin.name(), pinned[0].name(), Tolerance::kNone);
    if (&twin == twins.data()) {
      for (const auto& [key, doubt] : changed) timing.insert(key);
    }
    std::erase_if(timing, [&](const std::string& key) {
      return !changed.contains(key) || left.contains(key);
    });
  }
  return timing;
}

// A script with a limit on its time may end sooner on another clock.
bool TrainedAlike(Lab& lab, const v1::Run& run, const std::string& other) {
  const v1::RunSummary& first = lab.Summary(run.plan().name());
  const v1::RunSummary& second = lab.Summary(other);
  return first.steps() == second.steps() && first.weights_digest() == second.weights_digest();
}

v1::Report WithoutVerdict(v1::Report report) {
  report.clear_verdict();
  report.clear_divergence();
  report.set_headline(Headline(report, ""));
  return report;
}

}  // namespace

Trouble TimingUnsettled(const Lab& lab, const std::string& difference) {
  const auto is_cut_off = [](const v1::Run& run) {
    return run.plan().name().starts_with("timing") &&
           (run.outcome().end() == v1::RunOutcome::END_CANCELLED ||
            run.outcome().end() == v1::RunOutcome::END_LOST);
  };
  if (lab.halted() || std::ranges::any_of(lab.job().runs(), is_cut_off)) {
    return MakeTrouble(v1::Obstacle::KIND_CANCELLED,
                       absl::StrCat("the job was cut off before it could tell whether ", difference,
                                    " is only a time"),
                       "Run it again.");
  }
  return MakeTrouble(
      v1::Obstacle::KIND_MAY_BE_TIMING,
      absl::StrCat(difference,
                   " differs and may be a time, but the script fails or trains "
                   "otherwise on the clock that would tell"),
      "If it is a time, leave its file out with --ignore-output. If the script has a limit on its "
      "time, lift that for the audit.");
}

TimingTrials::Outcome TimingTrials::Settle(Lab& lab, const v1::Report& report,
                                           const std::string& name) {
  if (!report.divergence().may_be_timing()) return {report, &report};
  std::vector<v1::RunPlan> twins;
  for (const v1::RunSummary& run : report.runs()) twins.push_back(lab.Find(run.name())->plan());
  const v1::Run& first = *lab.Find(twins[0].name());
  if (!HasAbility(first, v1::Probe::ABILITY_ANSWER_CALLS) ||
      std::ranges::count(first.plan().pins(), v1::Pin::KIND_DURATIONS, &v1::Pin::kind) > 0)
    return {report, &report};

  const std::vector<v1::RunPlan> plans = Copies(WithEqualTimes(lab.job(), first), name, 2);
  const v1::Report* pinned = lab.Compare(plans);
  // Real runs may differ in the same way, since these clocks start at different moments too.
  if (pinned != nullptr && pinned->has_divergence() && !pinned->divergence().may_be_timing())
    return {*pinned, pinned};
  Outcome outcome = {WithoutVerdict(report), &report};
  if (lab.waiting()) return outcome;
  const auto unsettled = [&](const Trouble& trouble) {
    ReportTrouble(trouble, outcome.report);
    outcome.report.set_headline(Headline(outcome.report, ""));
    return outcome;
  };
  if (pinned == nullptr || pinned->has_obstacle() || !TrainedAlike(lab, first, plans[0].name()))
    return unsettled(TimingUnsettled(lab, report.divergence().name()));
  const auto [timing, is_new] = timing_.try_emplace(name);
  if (is_new) timing->second = FindTiming(lab, twins, plans);
  const v1::Report& judged = lab.CompareAgain(twins, timing->second);
  if (const std::optional<std::string> limit = judged.verdict() == v1::IDENTICAL
                                                   ? DecidingTimeLimit(lab, twins, plans[0].name())
                                                   : std::nullopt) {
    return unsettled(MakeTrouble(
        v1::Obstacle::KIND_MAY_BE_TIMING,
        absl::StrCat(report.divergence().name(), " differs and follows the clock, which ends the ",
                     "loop at ", *limit),
        "End that loop after a fixed number of turns. If the value is only a speed, leave its file "
        "out with --ignore-output."));
  }
  outcome = {judged, pinned->has_divergence() ? pinned : &judged};
  if (judged.has_divergence()) outcome.report.mutable_divergence()->set_may_be_timing(false);
  return outcome;
}

const std::set<std::string>* TimingTrials::NotFromRestart(Lab& lab, const v1::Run& unbroken) {
  v1::RunPlan plan = WithEqualTimes(lab.job(), unbroken);
  plan.set_name("timing");
  if (!lab.Complete({plan})) return nullptr;
  if (!timing_.contains(plan.name())) {
    const v1::Run& run = *lab.Find(plan.name());
    if (FindTrouble(lab.job(), run, ScanTraces(lab.context().files(run, trace::kFileSuffix))) ||
        !TrainedAlike(lab, unbroken, plan.name()))
      return nullptr;
    std::set<std::string>& keys = timing_[plan.name()];
    for (const auto& [key, doubt] :
         DoubtsBetween(lab, unbroken.plan().name(), plan.name(), Tolerance::kNone))
      keys.insert(key);
  }
  return &timing_[plan.name()];
}

}  // namespace twinrun
