#include "audit/verdict/repeat_audit.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"
#include "audit/compare/fingerprint_diff.h"
#include "audit/compare/replica_drift.h"
#include "audit/compare/results.h"
#include "audit/verdict/headline.h"
#include "audit/verdict/observations.h"
#include "audit/verdict/run_summary.h"
#include "platform/version.h"

namespace twinrun {
namespace {

bool HasEnded(const v1::Run& run) { return run.state() == v1::Run::STATE_ENDED; }

// Whether the twins get the deterministic profile. If not, the command is judged as it was typed.
bool SuppliesProfile(const v1::Job& job) {
  const v1::JobSpec& spec = job.spec();
  if (spec.audit() == v1::AUDIT_KIND_DIFF) return spec.enforce();
  return !spec.as_is() && (spec.enforce() || job.rules() < kRulesWithResults ||
                           spec.audit() != v1::AUDIT_KIND_CHECK || !spec.baseline().empty() ||
                           !spec.save_baseline().empty() || !spec.reference().empty());
}

bool ComparesResults(const v1::Job& job) {
  const v1::JobSpec& spec = job.spec();
  return job.rules() >= kRulesWithResults && !spec.training_only() && spec.baseline().empty() &&
         (spec.audit() == v1::AUDIT_KIND_CHECK || spec.audit() == v1::AUDIT_KIND_RESUME);
}

// What a run evaluates and saves in the steps that it skips means nothing.
bool SkipAlike(const v1::Job& job, int twin) {
  return job.runs(0).plan().skip_to() == job.runs(twin).plan().skip_to();
}

bool BothHaveResults(const v1::Job& job, int twin) {
  return SkipAlike(job, twin) && job.runs(0).plan().record_results() &&
         job.runs(twin).plan().record_results();
}

}  // namespace

v1::RunPlan Lenient(v1::RunPlan plan) {
  plan.set_lenient(true);
  plan.set_purpose("trying it with every operator allowed");
  return plan;
}

std::vector<v1::RunPlan> PlanTwins(const v1::Job& job) {
  const v1::JobSpec& spec = job.spec();
  v1::RunPlan plan;
  plan.set_seed(spec.seed());
  plan.set_stop_after(spec.steps());
  plan.set_level(spec.level());
  plan.set_record_results(ComparesResults(job));
  if (SuppliesProfile(job)) {
    for (const v1::Setting setting : AllSettings()) plan.add_settings(setting);
  }
  return Copies(plan, "twin", spec.runs());
}

std::vector<v1::RunPlan> Copies(const v1::RunPlan& plan, std::string_view name, int count) {
  std::vector<v1::RunPlan> plans(count, plan);
  for (int i = 0; i < count; ++i) plans[i].set_name(absl::StrCat(name, "-", i + 1));
  return plans;
}

Actions RepeatAudit::Advance(const v1::Job& job, const AuditContext& context) {
  Actions actions;
  for (int twin = 1; twin < job.runs_size(); ++twin) Compare(job, twin, context);
  for (const v1::Run& run : job.runs()) Examine(job, run, context);
  Steer(job, actions);
  actions.report = Report(job);
  return actions;
}

const RepeatAudit::Ended* RepeatAudit::Examine(const v1::Job& job, const v1::Run& run,
                                               const AuditContext& context) {
  if (!HasEnded(run)) return nullptr;
  const auto [found, is_new] = ended_.try_emplace(run.id());
  Ended& ended = found->second;
  if (is_new) {
    for (const std::string& path : context.files(run, trace::kFileSuffix)) {
      const TraceScan* begun = nullptr;
      for (const auto& [twin, pairing] : pairings_) {
        if (begun == nullptr) begun = pairing.comparison.ScanOf(path);
      }
      ended.run.traces.push_back(begun != nullptr ? begun->Preview() : TraceScan(path).Finish());
    }
    ended.trouble = FindTrouble(job, run, ended.run.traces);
    ended.run.sound = !ended.trouble;
    ended.run.stopped =
        run.outcome().end() == v1::RunOutcome::END_STOPPED || AnyStopped(ended.run.traces);
  }
  return &ended;
}

void RepeatAudit::Compare(const v1::Job& job, int twin, const AuditContext& context) {
  const v1::Run& first = job.runs(0);
  const v1::Run& second = job.runs(twin);
  const std::pair attempts(first.attempt(), second.attempt());
  auto known = pairings_.find(twin);
  const bool waiting = first.state() == v1::Run::STATE_QUEUED ||
                       second.state() == v1::Run::STATE_QUEUED || second.attempt() == 0;
  if (known != pairings_.end() && (waiting || known->second.attempts != attempts))
    pairings_.erase(known);
  if (waiting) return;
  const int64_t gap_steps = options_.steps_after.value_or(std::numeric_limits<int64_t>::max());
  const int64_t skip_to = std::max(first.plan().skip_to(), second.plan().skip_to());
  Pairing& pairing =
      pairings_.try_emplace(twin, attempts, RunComparison(gap_steps, job.rules(), skip_to))
          .first->second;
  if (pairing.finished) return;
  pairing.result = pairing.comparison.Advance(
      {context.files(first, trace::kFileSuffix), context.files(second, trace::kFileSuffix)},
      HasEnded(first) || HasEnded(second));
  pairing.finished = HasEnded(first) && HasEnded(second);
  if (!pairing.finished) return;
  const auto& ignored = job.spec().ignore_output();
  using Saves = RunComparison::Saves;
  const Saves saves = job.spec().training_only() || !SkipAlike(job, twin) ? Saves::kLeftOut
                      : BothHaveResults(job, twin) && !options_.only_sure_results
                          ? Saves::kAmongResults
                          : Saves::kCount;
  pairing.result = pairing.comparison.Finish(Examine(job, first, context)->run,
                                             Examine(job, second, context)->run,
                                             {ignored.begin(), ignored.end()}, saves);
  if (job.rules() >= kRulesWithResults) AddResults(job, twin, context, pairing);
}

void RepeatAudit::AddResults(const v1::Job& job, int twin, const AuditContext& context,
                             Pairing& pairing) {
  Comparison& result = pairing.result;
  v1::Coverage& coverage = result.coverage;
  const bool in_saves = result.divergence && result.divergence->component() == v1::OUTPUT;
  coverage.set_training(result.divergence && !in_saves ? v1::Coverage::MATCH_DIFFERENT
                        : coverage.streams() > 0       ? v1::Coverage::MATCH_SAME
                                                       : v1::Coverage::MATCH_NONE);
  coverage.set_evaluation(v1::Coverage::MATCH_NOT_COMPARED);
  coverage.set_files(in_saves ? v1::Coverage::MATCH_DIFFERENT : v1::Coverage::MATCH_NOT_COMPARED);
  if (result.divergence || !BothHaveResults(job, twin)) return;

  bool sound = true;
  const auto read = [&](const v1::Run& run) {
    const EndedRun& ended = ended_.at(run.id()).run;
    RunResults results = ReadResults(job.spec(), run, context, ended.traces);
    results.stopped = results.stopped || !ended.sound;
    sound = sound && ended.sound;
    return results;
  };
  ResultComparison results =
      CompareResults(job.spec(), {read(job.runs(0)), read(job.runs(twin))}, Tolerance::kKnownTimes);
  if (!sound) results.doubts.clear();
  result.divergence = JudgeResults(results, options_.timing, coverage);
  result.fell_short = result.fell_short || results.fell_short;
  pairing.printed = std::move(results.printed);
  if (options_.only_sure_results && result.divergence && result.divergence->may_be_timing()) {
    result.warnings.push_back(absl::StrCat("The runs also differ in ", result.divergence->name(),
                                           ", which may be a time. A check tells which."));
    result.divergence.reset();
  }
  if (coverage.training() != v1::Coverage::MATCH_NONE) return;
  const int64_t call = result.divergence ? result.divergence->call() : 0;
  result.steps_compared = call > 0 ? call : results.calls;
}

std::optional<int> RepeatAudit::EarliestDiverged() const {
  std::optional<int> earliest;
  std::pair<bool, int64_t> least;
  for (const auto& [twin, pairing] : pairings_) {
    const std::optional<v1::Divergence>& divergence = pairing.result.divergence;
    if (!divergence) continue;
    const std::pair order(divergence->may_be_timing(), divergence->step());
    if (earliest && order >= least) continue;
    earliest = twin;
    least = order;
  }
  return earliest;
}

// Cancels the runs, and cuts the steps, that can no longer change the verdict.
void RepeatAudit::Steer(const v1::Job& job, Actions& actions) const {
  std::optional<int64_t> stop_after;
  bool cancel_waiting = false;
  const std::optional<int> twin = EarliestDiverged();
  if (twin && !pairings_.at(*twin).result.divergence->may_be_timing()) {
    if (!options_.steps_after) return;
    stop_after = pairings_.at(*twin).result.divergence->step() + *options_.steps_after;
    cancel_waiting = true;
  } else {
    for (int i = 0; i < job.runs_size() && !stop_after; ++i) {
      const auto ended = ended_.find(job.runs(i).id());
      if (ended == ended_.end() || ended->second.run.sound) continue;
      // IDENTICAL is out of reach, but the steps before the trouble can still show a difference.
      stop_after = Summarise(job.runs(i), ended->second.run.traces).steps();
      cancel_waiting = i > 0 || HasEnded(job.runs(1));
    }
  }
  if (!stop_after) return;
  for (const v1::Run& run : job.runs()) {
    if (HasEnded(run)) continue;
    const bool is_needed = &run == &job.runs(0) || (!cancel_waiting && &run == &job.runs(1));
    if (*stop_after == 0 || (run.state() == v1::Run::STATE_QUEUED && !is_needed)) {
      if (!run.cancelling()) actions.cancel.push_back(run.plan().name());
    } else if (run.plan().stop_after() == 0 || *stop_after < run.plan().stop_after()) {
      actions.stop_after[run.plan().name()] = *stop_after;
    }
  }
}

std::optional<Trouble> RepeatAudit::FirstTrouble(const v1::Job& job) const {
  std::optional<Trouble> cancelled;
  for (const v1::Run& run : job.runs()) {
    const std::optional<Trouble>& trouble = ended_.at(run.id()).trouble;
    // A run is often cancelled because of another's trouble, which is then the one to report.
    if (trouble && trouble->obstacle.kind() != v1::Obstacle::KIND_CANCELLED) return trouble;
    if (trouble && !cancelled) cancelled = trouble;
  }
  if (cancelled) return cancelled;
  for (const auto& [twin, pairing] : pairings_) {
    const Comparison& result = pairing.result;
    if (result.fell_short) return UnreadTrace();
    if (result.unpaired_stream.empty() && (result.steps_compared > 0 || result.divergence))
      continue;
    return MakeTrouble(
        v1::Obstacle::KIND_BAD_TRACE,
        absl::StrCat(
            "the runs were stopped with different streams begun: ",
            result.unpaired_stream.empty() ? "none has a" : result.unpaired_stream + " has no",
            " counterpart"),
        "Run it without --steps, so that every process and thread finishes.");
  }
  return std::nullopt;
}

v1::Report RepeatAudit::Report(const v1::Job& job) const {
  v1::Report report;
  report.set_job(job.id());
  report.set_final(job.runs_size() > 1 && std::ranges::all_of(job.runs(), HasEnded));
  const std::optional<int> diverged = EarliestDiverged();
  int twin = diverged.value_or(1);

  if (const auto shown = pairings_.find(twin); shown != pairings_.end()) {
    const Comparison& result = shown->second.result;
    report.set_steps_compared(result.steps_compared);
    *report.mutable_coverage() = result.coverage;
    if (result.loss_gap) *report.mutable_loss_gap() = *result.loss_gap;
    const PrintedComparison& printed = shown->second.printed;
    report.mutable_printed()->Assign(printed.first_lines.begin(), printed.first_lines.end());
    report.set_printed_differing(printed.differing);
    report.mutable_coverage()->set_level(job.spec().level());
    report.mutable_coverage()->set_runs(1 + static_cast<int>(pairings_.size()));
  }
  for (const auto& [other, pairing] : pairings_) {
    for (const std::string& warning : pairing.result.warnings) {
      if (std::ranges::count(report.warnings(), warning) == 0) report.add_warnings(warning);
    }
  }
  // A difference that may be a time is no verdict yet, since an experiment may follow the runs.
  if (diverged && (report.final() || !pairings_.at(twin).result.divergence->may_be_timing())) {
    report.set_verdict(v1::DIVERGED);
    *report.mutable_divergence() = *pairings_.at(twin).result.divergence;
    for (const int i : {0, twin}) report.mutable_divergence()->add_runs(job.runs(i).plan().name());
  }
  if (report.final()) {
    ReportObservations(job, report);
    ReportDrift(ended_.at(job.runs(0).id()).run.traces, report);
    std::optional<Trouble> trouble = FirstTrouble(job);
    if (trouble && diverged && !report.divergence().may_be_timing()) {
      // A difference already seen stands.
      if (trouble->obstacle.kind() != v1::Obstacle::KIND_CANCELLED) {
        report.add_warnings(absl::StrCat("Besides, ", trouble->obstacle.summary(), "."));
      }
      trouble.reset();
    }
    for (const auto& [other, pairing] : pairings_) {
      if (trouble || options_.across_stacks || (diverged && other != twin)) continue;
      trouble = Unlike(job.runs(0), job.runs(other));
      if (trouble) twin = other;
    }
    if (!trouble && diverged) trouble = InputChanged(job.runs(0), job.runs(twin));
    if (trouble) {
      ReportTrouble(*trouble, report);
    } else if (!diverged) {
      report.set_verdict(v1::IDENTICAL);
    }
    const v1::Fingerprint& first = job.runs(0).outcome().fingerprint();
    const v1::Fingerprint& second = job.runs(twin).outcome().fingerprint();
    if (!first.stack_id().empty() && !second.stack_id().empty()) {
      for (auto& difference : DiffFingerprints(first, second)) {
        if (diverged && FollowsFromWhatWasRead(difference)) continue;
        *report.add_fingerprint_diff() = std::move(difference);
      }
    }
    for (const v1::Run& run : job.runs()) {
      if (run.attempt() > 0) *report.add_runs() = Summarise(run, ended_.at(run.id()).run.traces);
    }
  }
  report.set_headline(Headline(report, UnseededDraws(job)));
  return report;
}

}  // namespace twinrun
