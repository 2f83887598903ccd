#include "audit/history/stored_runs.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "audit/compare/fingerprint_diff.h"
#include "audit/kinds/resume/broken_run.h"
#include "audit/timeline/timelines.h"
#include "audit/verdict/diff_command.h"
#include "audit/verdict/headline.h"
#include "audit/verdict/observations.h"
#include "audit/verdict/obstacle.h"
#include "audit/verdict/repeat_audit.h"
#include "audit/verdict/run_summary.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;

std::string NameOf(const StoredRun& stored) {
  return StrCat(stored.job.id(), "/", stored.run.plan().name());
}

int64_t KilledAfter(const StoredRun& stored) {
  const auto& phases = stored.run.plan().earlier_phases();
  return phases.empty() ? 0 : phases[0].kill_after();
}

std::map<std::string, std::string> Given(const StoredRun& stored) {
  const v1::RunPlan& plan = stored.run.plan();
  const auto& command = plan.command().empty() ? stored.job.spec().command() : plan.command();
  std::map<std::string, std::string> given = {
      {"command", ShellWords({command.begin(), command.end()})},
      {"seed", StrCat(plan.seed())},
      {"profile", plan.settings().empty() ? "none" : "enforced"}};
  for (const auto* env : {&stored.job.spec().env(), &plan.env()}) {
    for (const auto& [name, value] : *env) given["env." + name] = value;
  }
  return given;
}

v1::Report CompareAsTwins(const StoredRun& first, const StoredRun& second,
                          const AuditContext& context) {
  v1::Job pair;
  *pair.mutable_spec() = second.job.spec();
  pair.set_rules(std::min(first.job.rules(), second.job.rules()));
  pair.mutable_spec()->mutable_ignore_output()->MergeFrom(first.job.spec().ignore_output());
  // The advice for a failed run names the pair's job, so use the failed run's job id.
  const bool first_failed =
      first.run.outcome().exit_code() != 0 || first.run.outcome().signal() != 0;
  pair.set_id((first_failed ? first : second).job.id());
  for (const StoredRun* stored : {&first, &second}) {
    v1::Run& run = *pair.add_runs() = stored->run;
    run.mutable_plan()->set_name(NameOf(*stored));
    if (stored->run.plan().settings().empty()) pair.mutable_spec()->set_as_is(true);
    if (stored->run.plan().level() == v1::LEVEL_LIGHT)
      pair.mutable_spec()->set_level(v1::LEVEL_LIGHT);
  }
  AuditContext renamed = context;
  renamed.files = [&](const v1::Run& run, std::string_view suffix) {
    return context.files((run.id() == first.run.id() ? first : second).run, suffix);
  };
  return RepeatAudit({.steps_after = {}, .across_stacks = true, .only_sure_results = true})
      .Advance(pair, renamed)
      .report;
}

// A restart's trace counts from 1, so it must be lined up by the state that it restored.
v1::Report CompareWithRestart(const StoredRun& unbroken, const StoredRun& broken,
                              const AuditContext& context) {
  EndedRun whole = ReadEndedRun(context.files(unbroken.run, trace::kFileSuffix));
  std::optional<Trouble> trouble = FindTrouble(unbroken.job, unbroken.run, whole.traces);
  if (KilledAfter(unbroken) > 0 || !unbroken.run.plan().record_starts()) {
    trouble = MakeTrouble(v1::Obstacle::KIND_UNSUPPORTED,
                          StrCat(NameOf(broken), " was killed and started again, and ",
                                 NameOf(unbroken), " lacks the state to line it up with"),
                          StrCat("Compare each with the unbroken run of a resume audit, as in: "
                                 "twinrun compare ",
                                 broken.job.id(), " ", NameOf(broken)));
  }
  v1::Job pair = broken.job;
  for (const StoredRun* stored : {&unbroken, &broken}) *pair.add_runs() = stored->run;
  v1::Report report;
  report.set_final(true);
  if (trouble) {
    ReportTrouble(*trouble, report);
  } else {
    whole.sound = true;
    const BrokenRun result = CompareBrokenRun(broken.job, unbroken.run, whole, broken.run, context);
    v1::Restart& restart = *report.add_restarts() = result.restart;
    restart.set_run(NameOf(broken));
    if (restart.verdict() == v1::IDENTICAL && result.in_saves) {
      restart.set_verdict(v1::DIVERGED);
      *restart.mutable_divergence() = *result.in_saves;
    } else if (restart.verdict() == v1::IDENTICAL && result.results &&
               !result.results->doubts.empty()) {
      report.add_warnings(StrCat("The runs also differ in ",
                                 result.results->doubts.begin()->second.name(),
                                 ", which may be a time. The resume audit's report tells which."));
    }
    report.set_verdict(restart.verdict());
    if (restart.has_divergence()) *report.mutable_divergence() = restart.divergence();
    if (restart.has_obstacle()) *report.mutable_obstacle() = restart.obstacle();
    report.set_steps_compared(result.comparison.steps_compared);
    *report.mutable_coverage() = result.comparison.coverage;
    report.mutable_coverage()->set_runs(2);
    for (const std::string& warning :
         std::set(result.comparison.warnings.begin(), result.comparison.warnings.end()))
      report.add_warnings(warning);
    ReportObservations(pair, report);
    (*report.add_runs() = Summarise(unbroken.run, whole.traces)).set_name(NameOf(unbroken));
    (*report.add_runs() = result.summary).set_name(NameOf(broken));
  }
  report.set_headline(Headline(report, UnseededDraws(pair)));
  return report;
}

}  // namespace

v1::RunName ParseRunName(std::string_view text) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(ValidUtf8(absl::StripAsciiWhitespace(text)), absl::MaxSplits('/', 1));
  v1::RunName name;
  name.set_job(parts.first);
  name.set_run(parts.second);
  return name;
}

absl::StatusOr<StoredRun> PickRun(v1::Job job, std::string_view name) {
  std::vector<std::string> names;
  for (v1::Run& run : *job.mutable_runs()) {
    names.push_back(run.plan().name());
    if (!name.empty() && names.back() != name) continue;
    if (run.state() != v1::Run::STATE_ENDED) {
      return absl::FailedPreconditionError(StrCat(
          job.id(), "/", names.back(), " has not ended. Wait for it: twinrun watch ", job.id()));
    }
    v1::Run picked = std::move(run);
    job.clear_runs();
    return StoredRun{std::move(job), std::move(picked)};
  }
  return absl::NotFoundError(
      StrCat("job ", job.id(), " has no run ", name, ". It has: ", absl::StrJoin(names, ", ")));
}

std::vector<v1::FingerprintDifference> DiffRuns(const StoredRun& first, const StoredRun& second) {
  std::map<std::string, std::array<std::string, 2>> given;
  for (const auto& [name, value] : Given(first)) given[name][0] = value;
  for (const auto& [name, value] : Given(second)) given[name][1] = value;
  std::vector<v1::FingerprintDifference> differences;
  for (auto& [name, values] : given) {
    if (values[0] == values[1]) continue;
    differences.emplace_back().set_field(name);
    differences.back().set_first(values[0]);
    differences.back().set_second(values[1]);
  }
  const std::array fingerprints = {&first.run.outcome().fingerprint(),
                                   &second.run.outcome().fingerprint()};
  // A run that never loaded torch has no stack, and would differ in every field.
  if (fingerprints[0]->stack_id().empty() || fingerprints[1]->stack_id().empty())
    return differences;
  std::ranges::move(DiffFingerprints(*fingerprints[0], *fingerprints[1]),
                    std::back_inserter(differences));
  return differences;
}

v1::Report CompareStoredRuns(const StoredRun& first, const StoredRun& second,
                             const AuditContext& context) {
  const bool restarted = KilledAfter(first) > 0 || KilledAfter(second) > 0;
  v1::Report report = !restarted                ? CompareAsTwins(first, second, context)
                      : KilledAfter(second) > 0 ? CompareWithRestart(first, second, context)
                                                : CompareWithRestart(second, first, context);
  report.set_job(second.job.id());
  AddTimelines({{NameOf(first), &first.run}, {NameOf(second), &second.run}}, context, report);
  report.clear_fingerprint_diff();
  for (auto& difference : DiffRuns(first, second)) {
    *report.add_fingerprint_diff() = std::move(difference);
  }
  const auto can_be_side = [](const StoredRun& one) {
    return CanBeSide(one.run.plan()) && one.job.spec().reference().empty() &&
           one.job.secret_count() == 0;
  };
  if (report.verdict() == v1::DIVERGED && can_be_side(first) && can_be_side(second))
    report.set_next_step(DiffAdvice(StrCat(NameOf(first), " ", NameOf(second))));
  return report;
}

}  // namespace twinrun
