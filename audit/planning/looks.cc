#include "audit/planning/looks.h"

#include <algorithm>

#include "platform/proto_time.h"
#include "platform/version.h"
#include "recorder/trace/trace_format.h"

namespace twinrun {
namespace {

using v1::Run;
using v1::RunOutcome;
using v1::RunPlan;

// The first look ends at the first of these limits. Its steps are ones that the light level records
// in full.
constexpr int64_t kFirstSteps = 8 * trace::kStepsPerFullStep;
constexpr int64_t kFirstCalls = 1000;
constexpr absl::Duration kFirstTime = absl::Minutes(1);
constexpr absl::Duration kSecondTime = absl::Minutes(10);
// A second look is worth its cost only if it goes this many times as far as the first.
constexpr int64_t kLeastGain = 4;

bool IsLimitedByLook(const v1::JobSpec& spec, const Run& run) {
  return run.plan().look() != RunPlan::LOOK_UNSPECIFIED && run.plan().stop_after() != spec.steps();
}

bool WasStopped(const Run& run) { return run.outcome().end() == RunOutcome::END_STOPPED; }

// Pools that are stopped may have begun different tasks, which leaves a stream with no partner.
bool WouldHinderWholeRuns(const v1::Job& twins, const v1::Report& report) {
  return report.has_obstacle() && !(report.obstacle().kind() == v1::Obstacle::KIND_BAD_TRACE &&
                                    std::ranges::all_of(twins.runs(), WasStopped));
}

// Stopping can itself leave files unfinished, and pair the streams of different tasks.
bool WouldShowInWholeRuns(const v1::Report& report) {
  const v1::Divergence& found = report.divergence();
  const bool may_be_other_tasks =
      report.coverage().streams() > report.coverage().ranks() && found.step() <= 1;
  return report.has_divergence() && !found.may_be_timing() && !found.after_last_step() &&
         found.component() != v1::OUTPUT && !may_be_other_tasks;
}

RunPlan Whole(const v1::JobSpec& spec, RunPlan plan) {
  plan.clear_look();
  plan.clear_stop_after_calls();
  plan.set_stop_after(spec.steps());
  plan.set_keep_snapshots(!spec.no_explain());
  return plan;
}

std::vector<RunPlan> AfterFirstLook(const v1::Job& twins, const v1::Report& report) {
  const Run& first = twins.runs(0);
  const bool has_yet_to_train = first.plan().stop_after_calls() > 0 && first.steps() == 0;
  std::vector<RunPlan> plans;
  for (const Run& run : twins.runs()) {
    RunPlan& plan =
        plans.emplace_back(has_yet_to_train ? run.plan() : Whole(twins.spec(), run.plan()));
    plan.clear_stop_after_calls();
  }
  if (has_yet_to_train) return plans;
  // The twin that runs last is stopped soon after a divergence, so its snapshots are the nearest.
  plans[0].clear_keep_snapshots();
  if (report.verdict() == v1::IDENTICAL && report.coverage().streams() <= report.coverage().ranks())
    plans[0].set_look(RunPlan::LOOK_SECOND);
  return plans;
}

}  // namespace

std::vector<RunPlan> WithFirstLook(const v1::Job& job, std::vector<RunPlan> twins) {
  const v1::JobSpec& spec = job.spec();
  const bool is_short = spec.steps() > 0 && spec.steps() <= kFirstSteps;
  if (job.rules() < kRulesWithLooks || spec.audit() != v1::AUDIT_KIND_CHECK || spec.to_end() ||
      is_short)
    return twins;
  for (RunPlan& plan : twins) {
    plan.set_look(RunPlan::LOOK_FIRST);
    plan.set_stop_after(kFirstSteps);
    plan.set_stop_after_calls(kFirstCalls);
  }
  return twins;
}

bool OutlastsLook(const Run& twin) {
  return twin.looks() > 0 || (twin.plan().look() != RunPlan::LOOK_UNSPECIFIED && WasStopped(twin));
}

void StopLookOnTime(const v1::Job& twins, absl::Time now, Actions& actions) {
  if (twins.runs_size() < 2 || twins.runs(0).state() != Run::STATE_RUNNING) return;
  const Run& first = twins.runs(0);
  const RunPlan& plan = first.plan();
  const absl::Duration spent = now - FromProto(first.start_time());
  const int64_t next = (first.steps() / trace::kStepsPerFullStep + 1) * trace::kStepsPerFullStep;
  if (first.steps() == 0 || (plan.stop_after() > 0 && next >= plan.stop_after())) return;
  if (plan.look() == RunPlan::LOOK_FIRST && spent > kFirstTime) {
    for (const Run& run : twins.runs()) actions.stop_after.emplace(run.plan().name(), next);
  } else if (plan.look() == RunPlan::LOOK_SECOND && spent > kSecondTime &&
             first.steps() >= kLeastGain * plan.matched_steps() &&
             twins.runs(1).state() == Run::STATE_QUEUED) {
    actions.stop_after.emplace(plan.name(), next);
  }
}

std::vector<RunPlan> PlansAfterLook(const v1::Job& twins, const v1::Report& report) {
  const v1::JobSpec& spec = twins.spec();
  if (twins.runs().empty() || !IsLimitedByLook(spec, twins.runs(0))) return {};
  const Run& first = twins.runs(0);
  std::vector<RunPlan> plans;
  if (report.final()) {
    const bool was_cut =
        report.coverage().stopped_early() || std::ranges::any_of(twins.runs(), WasStopped);
    if (!was_cut || WouldShowInWholeRuns(report) || WouldHinderWholeRuns(twins, report)) return {};
    if (first.plan().look() == RunPlan::LOOK_FIRST) {
      plans = AfterFirstLook(twins, report);
    } else {
      for (const Run& run : twins.runs()) {
        const bool was_whole = run.plan().stop_after() == spec.steps() &&
                               run.outcome().end() != RunOutcome::END_CANCELLED;
        if (!was_whole) plans.push_back(Whole(spec, run.plan()));
      }
    }
  } else if (first.plan().look() == RunPlan::LOOK_SECOND && WasStopped(first) &&
             !report.has_divergence() && report.steps_compared() >= first.steps()) {
    plans.push_back(Whole(spec, first.plan()));
  }
  for (RunPlan& plan : plans) {
    // Before the first step, the report counts model calls.
    if (first.steps() > 0 && (!report.has_divergence() || report.divergence().may_be_timing()))
      plan.set_matched_steps(std::max(plan.matched_steps(), report.steps_compared()));
  }
  return plans;
}

}  // namespace twinrun
