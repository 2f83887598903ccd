#include "audit/kinds/check/profile_trial.h"

#include <algorithm>
#include <optional>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "audit/causes/catalogue.h"
#include "audit/causes/trials.h"
#include "audit/job/abilities.h"
#include "audit/job/framework.h"
#include "audit/kinds/diagnose/needed_settings.h"
#include "audit/verdict/observations.h"

namespace twinrun {
namespace {

// A short run takes a tenth of the twins' steps or model calls, and no more than this.
constexpr int64_t kMostShortSteps = 20;

v1::RunPlan UnderProfile(v1::RunPlan plan) {
  plan.clear_settings();
  for (const v1::Setting setting : AllSettings()) plan.add_settings(setting);
  plan.set_purpose("trying it under the deterministic profile");
  return plan;
}

// Ignores a difference that may be a time, which is also how a stopped run's unfinished files show.
bool SurelyDiverges(const v1::Report& report) {
  return report.has_divergence() && !report.divergence().may_be_timing();
}

void NoteTrial(const v1::Report& runs, v1::Report& report) {
  v1::ProfileTrial& trial = *report.mutable_profile()->mutable_trial();
  trial.set_verdict(runs.verdict());
  trial.set_headline(runs.headline());
  trial.set_steps_compared(runs.steps_compared());
  trial.set_stopped_early(runs.coverage().stopped_early());
}

// Returns the settings that do what the pins do, or nullopt if a pin has no such setting.
std::optional<std::vector<v1::Setting>> SettingsFor(const std::vector<v1::Pin>& pins,
                                                    const v1::Run& run) {
  std::set<v1::Setting> settings;
  for (const v1::Pin& pin : pins) {
    if (pin.kind() == v1::Pin::KIND_GENERATOR) {
      settings.insert(pin.generator() == "numpy.random" ? v1::SETTING_NUMPY_SEED
                      : pin.generator() == "random"     ? v1::SETTING_PYTHON_SEED
                                                        : v1::SETTING_TORCH_SEED);
    } else if (pin.kind() == v1::Pin::KIND_HASH_SEED) {
      settings.insert(v1::SETTING_HASH_SEED);
    } else if (pin.kind() == v1::Pin::KIND_DETERMINISTIC_ALGORITHMS ||
               pin.kind() == v1::Pin::KIND_PARALLEL_DATA) {
      settings.insert(v1::SETTING_DETERMINISTIC_ALGORITHMS);
      const v1::Fingerprint& fingerprint = run.outcome().fingerprint();
      if (!fingerprint.software().gpus().empty() && IsTorch(FrameworkOf(fingerprint)))
        settings.insert({v1::SETTING_CUDNN, v1::SETTING_CUBLAS_WORKSPACE});
    } else {
      return std::nullopt;
    }
  }
  return std::vector(settings.begin(), settings.end());
}

void BlameSettings(const std::vector<v1::Setting>& settings, v1::Report& report) {
  const std::string names = absl::StrJoin(settings, ", ", [&](std::string* out, v1::Setting one) {
    *out += SettingName(one, FirstFingerprint(report));
  });
  v1::Cause& cause = *report.mutable_cause() = v1::Cause();
  cause.set_kind(v1::Cause::KIND_MISSING_SETTINGS);
  cause.set_summary(absl::StrCat("the script lacks ", names));
  cause.set_fix("put the lines below at its top");
  cause.set_confirmed(true);
  cause.set_evidence("runs match with these settings, and differ without any one of them");
  cause.set_step(report.divergence().step());
  *report.add_causes() = cause;
  std::rotate(report.mutable_causes()->begin(), report.mutable_causes()->end() - 1,
              report.mutable_causes()->end());
}

}  // namespace

const v1::Report* TryProfileBriefly(Lab& lab, v1::Report& report) {
  const v1::Run& first = *lab.Find(report.runs(0).name());
  v1::RunPlan brief = PlanLike(lab.job(), first, 0, 0);
  const int64_t length = std::clamp<int64_t>(report.steps_compared() / 10, 2, kMostShortSteps);
  const bool trains = report.coverage().training() != v1::Coverage::MATCH_NONE;
  brief.set_stop_after(trains ? length : 0);
  brief.set_stop_after_calls(trains ? 0 : length);

  std::vector<v1::RunPlan> plans = Copies(UnderProfile(brief), "profile", 2);
  if (!lab.Complete({plans[0]})) return nullptr;
  if (lab.WasRefused(plans[0].name())) plans = Copies(Lenient(plans[0]), "profile-lenient", 2);
  const v1::Report* against = lab.Compare({first.plan(), plans[0]});
  if (against == nullptr) return nullptr;
  const bool changes_bits = SurelyDiverges(*against);
  const v1::Report* runs = changes_bits ? lab.Compare(plans) : against;
  if (runs == nullptr) return nullptr;
  NoteTrial(*runs, report);
  v1::ProfileTrial& trial = *report.mutable_profile()->mutable_trial();
  if (runs->divergence().may_be_timing()) trial.set_verdict(v1::IDENTICAL);
  trial.set_changes_bits(changes_bits);
  if (!changes_bits) return nullptr;

  brief.set_name("luck");
  brief.set_purpose("making sure that the twins did not match by luck");
  brief.add_settings(v1::SETTING_HASH_SEED);
  brief.set_scramble_memory(true);
  const v1::Report* again = lab.Compare({first.plan(), brief});
  return again != nullptr && SurelyDiverges(*again) ? again : nullptr;
}

void TryProfileAsCure(SearchRuns& search, TimingTrials& timing, const std::vector<v1::Pin>& pins,
                      v1::Report& report) {
  Lab& lab = search.lab();
  v1::RunPlan plan = UnderProfile(Trials(search).Plan({}));
  plan.set_scramble_memory(false);
  std::vector<v1::RunPlan> plans = Copies(plan, "cure", 2);
  const v1::Report* pair = search.Compare(plans);
  if (pair != nullptr && lab.WasRefused(plans[0].name()))
    pair = search.Compare(plans = Copies(Lenient(plan), "cure-lenient", 2));
  if (pair == nullptr) return;
  const v1::Report runs = timing.Settle(lab, *pair, "cure-timing").report;
  if (lab.waiting()) return;
  NoteTrial(runs, report);
  if (runs.verdict() != v1::IDENTICAL || std::ranges::any_of(report.causes(), IsHiddenByProfile))
    return;

  const v1::Run& cured = *lab.Find(runs.runs(0).name());
  std::optional<std::vector<v1::Setting>> settings;
  if (report.explanation().complete()) {
    settings = SettingsFor(pins, cured);
  } else if (!lab.over_limit()) {
    settings = FindNeededSettings(lab, runs, cured, search.twins().divergence().name());
    if (settings && !settings->empty()) BlameSettings(*settings, report);
  }
  if (!settings || LanguageOf(cured) != v1::Probe::LANGUAGE_PYTHON) return;
  for (std::string& line : LinesFor(*settings, cured))
    report.mutable_profile()->mutable_trial()->add_lines(std::move(line));
}

}  // namespace twinrun
