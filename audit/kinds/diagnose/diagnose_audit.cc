#include "audit/kinds/diagnose/diagnose_audit.h"

#include <algorithm>

#include "audit/causes/explanation.h"
#include "audit/kinds/diagnose/factors.h"
#include "audit/kinds/diagnose/needed_settings.h"
#include "audit/kinds/diagnose/slowdown.h"
#include "audit/verdict/refused_operator.h"

namespace twinrun {
namespace {

// Lists them all in one lenient run, since strict twins stop at the first.
bool ListRefusedOperators(Lab& lab, v1::RunPlan plan, v1::Report& report) {
  plan.set_name("inventory");
  plan.set_purpose("listing operators with no deterministic form");
  plan.set_lenient(true);
  plan.set_list_refused(true);
  if (!lab.Complete({plan})) return false;
  const v1::RunOutcome& outcome = lab.Find(plan.name())->outcome();
  for (const v1::Observation& seen : outcome.observations()) {
    if (seen.kind() != v1::Observation::KIND_REFUSED_OPERATOR) continue;
    v1::Cause& cause = *report.mutable_diagnosis()->add_operators() =
        RefusedOperator(seen.subject(), seen.file(), seen.line());
    cause.set_module(seen.detail());
  }
  const bool whole = outcome.end() == v1::RunOutcome::END_STOPPED ||
                     (outcome.end() == v1::RunOutcome::END_EXITED && outcome.exit_code() == 0 &&
                      outcome.signal() == 0);
  if (!whole)
    report.add_warnings(
        "The run that lists operators with no deterministic implementation failed, so there may be "
        "more.");
  return true;
}

}  // namespace

Actions DiagnoseAudit::Advance(const v1::Job& job, const AuditContext& context) {
  Actions actions;
  lab_.Open(job, context, actions);
  const bool complete = Diagnose(actions.report);
  actions.report.mutable_diagnosis()->set_complete(complete && !lab_.waiting());
  actions.report.mutable_diagnosis()->set_runs(lab_.asked());
  actions.report.set_final(!lab_.waiting());
  if (lab_.halted() && !complete && !actions.report.has_obstacle()) {
    actions.report.add_warnings("The diagnosis was cut off, so it lacks its later parts.");
  }
  return actions;
}

bool DiagnoseAudit::Diagnose(v1::Report& report) {
  const v1::Report* control = &lab_.Twins();
  report = *control;
  if (!control->final()) return false;
  const v1::RunPlan twin = PlanTwins(lab_.job())[0];
  const bool refused = control->obstacle().kind() == v1::Obstacle::KIND_REFUSED_OPERATOR;
  if (refused) {
    control = lab_.Compare(Copies(Lenient(twin), "lenient", lab_.job().spec().runs()));
    if (control == nullptr) return false;
    report = *control;
  }
  if (control->verdict() == v1::INCONCLUSIVE) return false;
  // Twins that were strict throughout have already shown that no operator is refused.
  const bool lax =
      std::ranges::count(control->profile().undone(), v1::SETTING_DETERMINISTIC_ALGORITHMS) > 0;
  if ((refused || lax) && !ListRefusedOperators(lab_, twin, report)) return false;
  if (control->verdict() == v1::DIVERGED) {
    SearchRuns search(lab_, *control);
    if (!lab_.job().spec().no_explain()) Explain(search, replays_, report);
    return !lab_.halted();
  }

  const v1::Run& first = *lab_.Find(control->runs(0).name());
  v1::Diagnosis& diagnosis = *report.mutable_diagnosis();
  std::optional<std::vector<v1::Setting>> needed = FindNeededSettings(lab_, *control, first);
  if (!needed) return false;
  const bool complete =
      MeasureSlowdowns(lab_, first, *needed, report) && TestFactors(lab_, first, diagnosis);
  // A small set has few orders, so runs with no hash seed may have matched by luck.
  const bool hashed =
      std::ranges::any_of(diagnosis.sensitivities(), [](const v1::Sensitivity& found) {
        return found.factor() == v1::FACTOR_HASH_SEED && found.has_divergence();
      });
  if (hashed && std::ranges::count(*needed, v1::SETTING_HASH_SEED) == 0)
    needed->push_back(v1::SETTING_HASH_SEED);
  std::ranges::sort(*needed);
  diagnosis.set_repeatable(true);
  diagnosis.mutable_needed()->Assign(needed->begin(), needed->end());
  for (std::string& line : LinesFor(*needed, first)) diagnosis.add_lines(std::move(line));
  return complete;
}

}  // namespace twinrun
