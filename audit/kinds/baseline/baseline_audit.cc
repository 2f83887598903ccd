#include "audit/kinds/baseline/baseline_audit.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "audit/compare/fingerprint_diff.h"
#include "audit/kinds/baseline/bits.h"
#include "audit/kinds/baseline/bits_comparison.h"
#include "audit/kinds/baseline/entries.h"
#include "audit/verdict/diff_command.h"
#include "audit/verdict/headline.h"
#include "audit/verdict/observations.h"
#include "audit/verdict/obstacle.h"
#include "audit/verdict/repeat_audit.h"
#include "audit/verdict/run_summary.h"
#include "platform/text.h"
#include "platform/version.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::Obstacle;

std::string CommandOf(const v1::Job& job) {
  return ShellWords({job.spec().command().begin(), job.spec().command().end()});
}

absl::StatusOr<v1::Baseline> ReadBaseline(const v1::Job& job, const AuditContext& context) {
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, context.chunk(job.source().baseline_sha256()));
  v1::Baseline baseline;
  if (!baseline.ParseFromString(bytes)) return absl::InvalidArgumentError("it is no Baseline");
  ABSL_RETURN_IF_ERROR(CheckBaseline(baseline));
  v1::JobSpec spec = job.spec();
  ABSL_RETURN_IF_ERROR(AdoptConditions(baseline.conditions(), spec));
  if (ConditionsOf(job.spec()).SerializeAsString() != baseline.conditions().SerializeAsString()) {
    return absl::InvalidArgumentError("the spec lacks its conditions");
  }
  return baseline;
}

void AddDifferences(const v1::BaselineEntry& entry, const v1::Fingerprint& fingerprint,
                    v1::Report& report) {
  for (auto& difference : DiffFingerprints(entry.fingerprint(), fingerprint)) {
    *report.add_fingerprint_diff() = std::move(difference);
  }
}

Trouble UnknownStack(const v1::Baseline& baseline, const v1::Fingerprint& fingerprint,
                     v1::Report& report) {
  const auto distance = [&](const v1::BaselineEntry& entry) {
    return DiffFingerprints(entry.fingerprint(), fingerprint).size();
  };
  AddDifferences(*std::ranges::min_element(baseline.stacks(), {}, distance), fingerprint, report);
  return MakeTrouble(
      Obstacle::KIND_UNKNOWN_STACK,
      StrCat("the baseline has no entry for this stack (", fingerprint.stack_id().substr(0, 6),
             ")"),
      StrCat(
          "Other hardware or libraries may give other bits. On a commit that you trust, add this "
          "stack with --save-baseline ",
          ShellWords({report.baseline()})));
}

// --ignore-output leaves out a file and also the in-memory buffer that it was saved through. A
// baseline saved under older rules still lists that buffer, so it is dropped here.
v1::BaselineEntry WithoutIgnoredBuffer(v1::BaselineEntry entry, const v1::BaselineEntry& run,
                                       const v1::Job& job) {
  const auto is_buffer = [](const v1::NamedDigest& file) { return file.name() == "(in memory)"; };
  if (job.rules() >= kRulesWithResults && !job.spec().ignore_output().empty() &&
      std::ranges::none_of(run.outputs(), is_buffer))
    google::protobuf::erase_if(*entry.mutable_outputs(), is_buffer);
  return entry;
}

v1::Report Judge(const v1::Job& job, const v1::Baseline& baseline, const AuditContext& context) {
  const v1::Run& run = *job.runs().rbegin();
  const std::vector<TraceSummary> traces = ScanTraces(context.files(run, trace::kFileSuffix));
  const v1::Fingerprint fingerprint = PortableFingerprint(run.outcome().fingerprint());
  std::optional<Trouble> trouble = FindTrouble(job, run, traces);
  v1::Report report;
  report.set_baseline(job.spec().baseline());
  if (run.attempt() > 0) *report.add_runs() = Summarise(run, traces);
  if (const v1::BaselineEntry* entry = EntryFor(baseline, fingerprint)) {
    const RunBits bits = DigestRun(traces, job.spec());
    const BitsComparison result =
        CompareBits(WithoutIgnoredBuffer(*entry, bits.entry, job), bits.entry, !trouble);
    *report.mutable_coverage() = bits.coverage;
    report.mutable_coverage()->set_runs(1);
    report.set_steps_compared(result.steps_compared);
    report.mutable_warnings()->Add(result.warnings.begin(), result.warnings.end());
    AddDifferences(*entry, fingerprint, report);
    const bool lacked = trouble && trouble->obstacle.kind() == v1::Obstacle::KIND_INPUT_LACKING;
    if (result.divergence && !lacked) {
      *report.mutable_divergence() = *result.divergence;
      report.mutable_divergence()->add_runs("baseline");
      report.mutable_divergence()->add_runs(run.plan().name());
      if (trouble) report.add_warnings(StrCat("Besides, ", trouble->obstacle.summary(), "."));
      if (entry->command() != CommandOf(job)) {
        report.add_warnings(StrCat("The baseline was saved from: ", entry->command()));
      }
      // A baseline does not say which commit it is from, but git knows when it was saved.
      if (job.spec().reference().empty()) {
        const int nodes = job.spec().nodes();
        report.set_next_step(DiffAdvice(StrCat(
            job.spec().as_is() ? "" : "--enforce ", nodes > 0 ? StrCat("--nodes ", nodes, " ") : "",
            "--revisions \"$(git log -1 --format=%h -- ", ShellWords({report.baseline()}), ")\" ",
            ShellWords({entry->command(), CommandOf(job)}))));
      }
      trouble.reset();
    }
  } else if (!trouble) {
    trouble = UnknownStack(baseline, fingerprint, report);
  }
  ReportObservations(job, report);
  report.set_verdict(report.has_divergence() ? v1::DIVERGED : v1::IDENTICAL);
  if (trouble) ReportTrouble(*trouble, report);
  return report;
}

}  // namespace

Actions BaselineAudit::Advance(const v1::Job& job, const AuditContext& context) {
  Actions actions;
  v1::Report& report = actions.report;
  if (job.runs().empty()) {
    actions.start = {PlanTwins(job)[0]};
    actions.start[0].set_name("run");
  } else if (job.runs_size() == 1 && !job.cancelling() && ProfileRefused(job, job.runs(0))) {
    actions.start = {Lenient(job.runs(0).plan())};
    actions.start[0].set_name("lenient");
  } else if (job.runs().rbegin()->state() == v1::Run::STATE_ENDED) {
    if (const absl::StatusOr<v1::Baseline> baseline = ReadBaseline(job, context); baseline.ok()) {
      report = Judge(job, *baseline, context);
    } else {
      report.set_verdict(v1::INCONCLUSIVE);
      *report.mutable_obstacle() =
          MakeTrouble(Obstacle::KIND_NO_BASELINE,
                      StrCat("the baseline cannot be used: ", baseline.status().message()),
                      "Send it as a chunk, and give its SHA-256 as Source.baseline.")
              .obstacle;
    }
    report.set_final(true);
  }
  report.set_job(job.id());
  report.set_headline(Headline(report, UnseededDraws(job)));
  return actions;
}

void AddBaselineEntry(const v1::Job& job, const AuditContext& context, v1::Report& report) {
  if (report.verdict() != v1::IDENTICAL) return;
  const auto digest = [&](const v1::RunSummary& twin) {
    const v1::Run& run = *std::ranges::find(job.runs(), twin.name(),
                                            [](const v1::Run& one) { return one.plan().name(); });
    return DigestRun(ScanTraces(context.files(run, trace::kFileSuffix)), job.spec()).entry;
  };
  v1::BaselineEntry entry = digest(report.runs(0));
  // Twins may differ in ways that a baseline does not allow, such as where a pool was stopped.
  for (int twin = 1; twin < report.runs_size(); ++twin) {
    const BitsComparison result = CompareBits(entry, digest(report.runs(twin)), true);
    if (!result.divergence) continue;
    return report.add_warnings(
        result.divergence->component() == v1::OUTPUT
            ? StrCat("No baseline was saved, since ", result.divergence->name(),
                     " depends on timing. Leave it out with --ignore-output.")
            : "No baseline was saved, since what the runs record depends on timing. Without "
              "--steps, each process and thread gets to its end.");
  }
  entry.set_command(CommandOf(job));
  *entry.mutable_fingerprint() = PortableFingerprint(report.runs(0).fingerprint());
  *report.mutable_baseline_entry() = std::move(entry);
}

}  // namespace twinrun
