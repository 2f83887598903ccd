#include "audit/kinds/diagnose/slowdown.h"

#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "audit/statistics/distributions.h"
#include "audit/verdict/observations.h"

namespace twinrun {
namespace {

constexpr int kRounds = 5;
constexpr double kSecondsPerTimedRun = 20;
constexpr int64_t kLeastTimedSteps = 5;

}  // namespace

std::optional<v1::Slowdown> SlowdownOf(std::span<const double> with,
                                       std::span<const double> without) {
  std::vector<double> logs;
  for (size_t i = 0; i < std::min(with.size(), without.size()); ++i) {
    if (with[i] > 0 && without[i] > 0) logs.push_back(std::log(with[i] / without[i]));
  }
  if (logs.size() < 2) return std::nullopt;
  const auto n = static_cast<double>(logs.size());
  const double mean = std::reduce(logs.begin(), logs.end()) / n;
  double squares = 0;
  for (const double log : logs) squares += (log - mean) * (log - mean);
  const double half_width = CriticalT(n - 1, 0.05) * std::sqrt(squares / (n - 1) / n);
  v1::Slowdown slowdown;
  slowdown.set_ratio(std::exp(mean));
  slowdown.set_low(std::exp(mean - half_width));
  slowdown.set_high(std::exp(mean + half_width));
  slowdown.set_rounds(static_cast<int>(logs.size()));
  return slowdown;
}

bool MeasureSlowdowns(Lab& lab, const v1::Run& first, const std::vector<v1::Setting>& needed,
                      v1::Report& report) {
  if (first.steps() < 2) {
    report.add_warnings("The cost of the settings was not measured, since that takes two steps.");
    return true;
  }
  std::vector<std::pair<std::string, std::vector<v1::Setting>>> variants = {{"none", {}},
                                                                            {"all", AllSettings()}};
  if (!needed.empty()) variants.emplace_back("needed", needed);
  const auto name = [](const std::string& variant, int round) {
    return absl::StrCat("timing-", variant, "-", round + 1);
  };
  v1::RunPlan plan = PlanLike(lab.job(), first, kSecondsPerTimedRun, kLeastTimedSteps);
  plan.set_exclusive(true);
  std::vector<v1::RunPlan> plans;
  for (int round = 0; round < kRounds; ++round) {
    plan.set_purpose(absl::StrCat("timing the settings, round ", round + 1, " of ", kRounds));
    for (size_t turn = 0; turn < variants.size(); ++turn) {
      // Rotate the order in each round, so that no variant always has the same position.
      const auto& [variant, settings] = variants[(round + turn) % variants.size()];
      plan.set_name(name(variant, round));
      plan.mutable_settings()->Assign(settings.begin(), settings.end());
      plans.push_back(plan);
    }
  }
  if (!lab.Complete(plans)) return false;
  std::map<std::string, std::vector<double>> times;
  for (const auto& [variant, settings] : variants) {
    for (int round = 0; round < kRounds; ++round)
      times[variant].push_back(lab.Summary(name(variant, round)).seconds_per_step());
  }
  v1::Diagnosis& diagnosis = *report.mutable_diagnosis();
  if (const auto slowdown = SlowdownOf(times["all"], times["none"])) {
    *diagnosis.mutable_profile_slowdown() = *slowdown;
  } else {
    report.add_warnings("The cost of the settings was not measured, since the timed runs failed.");
  }
  if (const auto slowdown = SlowdownOf(times["needed"], times["none"]))
    *diagnosis.mutable_needed_slowdown() = *slowdown;
  return true;
}

}  // namespace twinrun
