#include "audit/kinds/check/check_audit.h"

#include "absl/strings/str_cat.h"
#include "audit/causes/explanation.h"
#include "audit/causes/replays.h"
#include "audit/kinds/baseline/baseline_audit.h"
#include "audit/kinds/check/elsewhere.h"
#include "audit/kinds/check/patching.h"
#include "audit/kinds/check/profile_trial.h"
#include "audit/verdict/headline.h"

namespace twinrun {
namespace {

// Light twins give only a range of steps, so two runs at the full level find the exact one.
void FindExactStep(Lab& lab, v1::Report& report) {
  const v1::Divergence rough = report.divergence();
  v1::RunPlan plan = lab.Find(rough.runs(0))->plan();
  plan.set_level(v1::LEVEL_FULL);
  plan.clear_keep_snapshots();
  plan.set_purpose("finding the exact step");
  const bool one_stream = report.coverage().streams() <= report.coverage().ranks();
  plan.set_stop_after(one_stream && !ShowsAtEnd(rough) ? rough.step() : lab.job().spec().steps());
  const v1::Report* full = lab.Compare(Copies(plan, "full", 2));
  if (full == nullptr) return;
  const int64_t step = full->divergence().step();
  if (!full->has_divergence() || step < rough.earliest_step() || step > rough.step()) {
    return report.add_warnings(absl::StrCat(
        "Two more runs at the full level ",
        full->has_divergence() ? absl::StrCat("parted at step ", step) : "did not part there",
        ", so the step varies from pair to pair, as with a race."));
  }
  *report.mutable_divergence() = full->divergence();
  *report.mutable_divergence()->mutable_runs() = rough.runs();
  report.set_steps_compared(full->steps_compared());
  report.set_headline(Headline(report, ""));
}

}  // namespace

void CheckAudit::FollowUp(const v1::Report& twins, v1::Report& report) {
  const v1::JobSpec& spec = lab_.job().spec();
  TimingTrials::Outcome settled = timing_.Settle(lab_, twins, "timing");
  report = std::move(settled.report);
  const bool tries_profile = !spec.as_is() && lab_.Find("twin-1")->plan().settings().empty();
  if (report.verdict() == v1::IDENTICAL && tries_profile) {
    if (const v1::Report* unlucky = TryProfileBriefly(lab_, report))
      report = *(settled.to_explain = unlucky);
  }
  if (!spec.save_baseline().empty()) AddBaselineEntry(lab_.job(), lab_.context(), report);
  if (report.verdict() != v1::DIVERGED || spec.no_explain()) return;

  const bool is_rough = report.divergence().earliest_step() > 0;
  if (is_rough) FindExactStep(lab_, report);
  const v1::Report searched = is_rough ? report : *settled.to_explain;
  if (!lab_.context().finds_causes) return;
  SearchRuns search(lab_, searched);
  // This comes first, since trials that landed on sound devices would seem to confirm any suspect.
  if (BlameDevice(search, report) || lab_.waiting()) return;
  const std::vector<v1::Pin> pins = Explain(search, replays_, report);
  if (tries_profile) TryProfileAsCure(search, timing_, pins, report);
  if (!spec.fix().empty() && !lab_.waiting())
    *report.mutable_patch() = FindPatch(lab_, timing_, replays_, report);
}

Actions CheckAudit::Advance(const v1::Job& job, const AuditContext& context) {
  Actions actions;
  lab_.Open(job, context, actions);
  const v1::Report& twins = lab_.TwinsWithEveryOperator();
  actions.report = twins;
  if (twins.final()) FollowUp(twins, actions.report);
  actions.report.set_final(!lab_.waiting());
  return actions;
}

}  // namespace twinrun
