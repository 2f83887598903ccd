#include "audit/kinds/resume/resume_audit.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "audit/compare/replica_drift.h"
#include "audit/kinds/resume/lost_state.h"
#include "audit/verdict/headline.h"
#include "audit/verdict/observations.h"
#include "audit/verdict/run_summary.h"
#include "platform/text.h"
#include "platform/version.h"

namespace twinrun {
namespace {

using absl::StrCat;

constexpr char kUnbroken[] = "unbroken";
constexpr char kLenientUnbroken[] = "unbroken-lenient";

// Picks the steps after the first two checkpoints and after the last that training goes on from. If
// any checkpoint falls inside an epoch, one of the first two nearly always does.
std::vector<int64_t> PickKills(const EndedRun& run) {
  std::set<int64_t> saved;
  for (const TraceSummary& trace : run.traces) {
    for (const Save& save : trace.saves) {
      if (save.step > 0 && save.step < trace.steps) saved.insert(save.step + 1);
    }
  }
  std::vector<int64_t> kills(saved.begin(), saved.end());
  if (kills.size() > 3) kills.erase(kills.begin() + 2, kills.end() - 1);
  return kills;
}

v1::RunPlan PlanBroken(const v1::JobSpec& spec, const v1::Run& unbroken, int64_t kill_after) {
  v1::RunPlan plan = unbroken.plan();
  plan.set_name(StrCat("killed-", kill_after));
  plan.set_purpose(StrCat("killing it after step ", kill_after, " and restarting it"));
  plan.add_earlier_phases()->set_kill_after(kill_after);
  *plan.mutable_arguments() = spec.resume_args();
  // Bound the restart, which could otherwise run for ever if it has lost its count of steps.
  if (spec.steps() == 0) plan.set_stop_after(unbroken.steps() + kStepsAfterDivergence);
  return plan;
}

// A restart may resume exactly, and yet save a checkpoint that the next restart cannot use.
v1::RunPlan PlanBrokenTwice(const v1::JobSpec& spec, const v1::Run& unbroken,
                            const v1::Restart& first, int64_t second) {
  v1::RunPlan plan = PlanBroken(spec, unbroken, first.kill_after());
  plan.set_name(StrCat(plan.name(), "-", second));
  plan.set_purpose(StrCat("killing it after steps ", first.kill_after(), " and ", second));
  plan.add_earlier_phases()->set_kill_after(second - first.resumed_from());
  return plan;
}

}  // namespace

Actions ResumeAudit::Advance(const v1::Job& job, const AuditContext& context) {
  Actions actions;
  lab_.Open(job, context, actions);
  v1::Report& report = actions.report;
  report.set_job(job.id());
  std::vector<const BrokenRun*> broken;
  std::optional<Trouble> trouble = Investigate(broken);
  if (!lab_.waiting()) {
    Conclude(broken, report);
    if (trouble && report.verdict() != v1::DIVERGED) ReportTrouble(*trouble, report);
  }
  report.set_final(!lab_.waiting());
  report.set_headline(Headline(report, report.final() ? UnseededDraws(job) : ""));
  return actions;
}

std::optional<Trouble> ResumeAudit::Investigate(std::vector<const BrokenRun*>& broken) {
  const v1::Job& job = lab_.job();
  v1::RunPlan plan = PlanTwins(job)[0];
  plan.set_name(kUnbroken);
  plan.set_purpose("the unbroken run");
  plan.set_record_starts(true);
  lab_.Complete({plan});
  if (lab_.WasRefused(kUnbroken)) {
    plan = Lenient(plan);
    plan.set_name(kLenientUnbroken);
    lab_.Complete({plan});
  }
  if (lab_.waiting()) return std::nullopt;
  const v1::Run& unbroken = Unbroken();
  if (!unbroken_) unbroken_ = ReadEndedRun(lab_.context().files(unbroken, trace::kFileSuffix));
  if (std::optional<Trouble> trouble = FindTrouble(job, unbroken, unbroken_->traces))
    return trouble;
  unbroken_->sound = true;

  std::vector<int64_t> kills(job.spec().kill_after().begin(), job.spec().kill_after().end());
  if (kills.empty()) kills = PickKills(*unbroken_);
  if (kills.empty()) {
    return MakeTrouble(
        v1::Obstacle::KIND_NO_CHECKPOINT,
        "the script was not seen to save a checkpoint before its last step",
        "If it saves in some way of its own, pass --kill-after with a step after that.");
  }
  if (kills.back() > unbroken.steps()) {
    return MakeTrouble(v1::Obstacle::KIND_NOT_KILLED,
                       StrCat("the run has only ", Counted(unbroken.steps(), "step"),
                              ", so it cannot be killed after step ", kills.back()),
                       "Pass a smaller --kill-after, or leave it out.");
  }
  for (const int64_t kill_after : kills) {
    std::optional<Trouble> trouble = Break(PlanBroken(job.spec(), unbroken, kill_after), broken);
    if (trouble || lab_.waiting() || broken.back()->unrepeatable) return trouble;
  }
  const auto is_exact = [](const BrokenRun* run) {
    return run->restart.verdict() == v1::IDENTICAL;
  };
  if (job.rules() < kRulesWithResults || !job.spec().kill_after().empty() || kills.size() < 2 ||
      !std::ranges::all_of(broken, is_exact))
    return std::nullopt;
  return Break(PlanBrokenTwice(job.spec(), unbroken, broken[0]->restart, kills[1]), broken);
}

const v1::Run& ResumeAudit::Unbroken() const {
  const v1::Run* lenient = lab_.Find(kLenientUnbroken);
  return lenient != nullptr ? *lenient : *lab_.Find(kUnbroken);
}

std::optional<Trouble> ResumeAudit::Break(const v1::RunPlan& plan,
                                          std::vector<const BrokenRun*>& broken) {
  lab_.Complete({plan});
  if (lab_.waiting()) return std::nullopt;
  const v1::Run* run = lab_.Find(plan.name());
  if (run == nullptr) return CutOff(lab_.job(), "the job");
  const auto [found, is_new] = broken_.try_emplace(plan.name());
  BrokenRun& compared = found->second;
  if (is_new)
    compared = CompareBrokenRun(lab_.job(), Unbroken(), unbroken_.value(), *run, lab_.context());
  // An experiment that is stopped early leaves its files unfinished.
  const bool is_cut_short = plan.has_put_back() && compared.comparison.coverage.stopped_early();
  if (compared.restart.verdict() == v1::IDENTICAL && compared.results && !is_cut_short &&
      !compared.results->doubts.empty()) {
    const std::set<std::string>* timing = timing_.NotFromRestart(lab_, Unbroken());
    if (lab_.waiting()) return std::nullopt;
    if (timing == nullptr)
      return TimingUnsettled(lab_, compared.results->doubts.begin()->second.name());
    SettleDoubts(*timing, compared);
  }
  std::optional<Trouble> trouble = Unlike(Unbroken(), *run);
  if (!trouble && compared.restart.verdict() == v1::DIVERGED)
    trouble = InputChanged(Unbroken(), *run);
  if (!trouble) broken.push_back(&compared);
  return trouble;
}

void ResumeAudit::Conclude(const std::vector<const BrokenRun*>& broken, v1::Report& report) {
  const v1::Run& unbroken = Unbroken();
  const EndedRun& traces = unbroken_.value();
  // Every restart loads an optimizer's state, so that must not give a warning of old checkpoints.
  v1::Job observed = lab_.job();
  google::protobuf::erase_if(*observed.mutable_runs(),
                             [](const v1::Run& run) { return run.plan().has_put_back(); });
  for (v1::Run& run : *observed.mutable_runs()) {
    if (run.plan().earlier_phases().empty()) continue;
    google::protobuf::erase_if(
        *run.mutable_outcome()->mutable_observations(),
        [](const auto& seen) { return seen.kind() == v1::Observation::KIND_OPTIMIZER_LOADED; });
  }
  ReportObservations(observed, report);
  ReportDrift(traces.traces, report);
  *report.add_runs() = Summarise(unbroken, traces.traces);
  for (const BrokenRun* run : broken) {
    *report.add_restarts() = run->restart;
    *report.add_runs() = run->summary;
    for (const std::string& warning : run->comparison.warnings) {
      if (std::ranges::count(report.warnings(), warning) == 0) report.add_warnings(warning);
    }
  }
  if (broken.empty()) return;
  const BrokenRun& worst = **std::ranges::min_element(broken, {}, [](const BrokenRun* run) {
    return std::pair(run->restart.verdict() != v1::DIVERGED,
                     run->restart.verdict() != v1::INCONCLUSIVE);
  });
  report.set_verdict(worst.restart.verdict());
  report.set_steps_compared(worst.comparison.steps_compared);
  v1::Coverage coverage = worst.comparison.coverage;
  *coverage.mutable_skipped() = report.coverage().skipped();
  coverage.set_runs(report.runs_size());
  *report.mutable_coverage() = coverage;
  if (worst.comparison.loss_gap) *report.mutable_loss_gap() = *worst.comparison.loss_gap;
  if (worst.restart.has_obstacle()) *report.mutable_obstacle() = worst.restart.obstacle();
  if (!worst.restart.has_divergence()) return;
  *report.mutable_divergence() = worst.restart.divergence();
  for (const std::string& name : {unbroken.plan().name(), worst.restart.run()})
    report.mutable_divergence()->add_runs(name);
  if (worst.unrepeatable) {
    report.add_warnings(
        "The runs differ before the kill, so this says nothing of the checkpoint. Find the cause "
        "with `twinrun check` first.");
  } else {
    const auto run = [&](const v1::RunPlan& plan) -> const v1::Restart* {
      std::vector<const BrokenRun*> tried;
      Break(plan, tried);
      return tried.empty() ? nullptr : &tried[0]->restart;
    };
    *report.mutable_cause() = *report.add_causes() =
        FindLostState(lab_, unbroken, worst.restart, run);
  }
}

}  // namespace twinrun
