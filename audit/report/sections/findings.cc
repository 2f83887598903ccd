#include "audit/report/sections/findings.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "audit/report/sections/results.h"
#include "audit/verdict/places.h"
#include "platform/enum_word.h"
#include "platform/proto_time.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrAppend;
using absl::StrCat;

std::string_view ComponentNoun(v1::Component component) {
  static constexpr std::string_view kNouns[] = {"value",
                                                "input",
                                                "the state of the global generator of",
                                                "the",
                                                "gradient of",
                                                "parameter",
                                                "buffer",
                                                "optimizer state",
                                                "learning rate",
                                                "scheduler",
                                                "scaler",
                                                "saved tensor",
                                                "the number of steps",
                                                "the"};
  return kNouns[v1::Component_IsValid(component) ? component : 0];
}

std::string LossLine(const v1::Report& report) {
  if (!report.has_loss_gap()) return "";
  const v1::LossGap& gap = report.loss_gap();
  std::string text =
      absl::StrFormat("differs from step %d, by %.1e", gap.first_step(), gap.first());
  if (gap.last_step() > gap.first_step()) {
    absl::StrAppendFormat(&text, "; by %.1e at step %d, and at most %.1e", gap.last(),
                          gap.last_step(), gap.largest());
  }
  return text;
}

std::string Checked(const v1::Report& report) {
  const v1::Coverage& coverage = report.coverage();
  if (coverage.streams() + coverage.model_calls() == 0) return "";
  const bool trains = coverage.streams() > 0;
  std::vector<std::string> parts = {
      Counted(coverage.runs(), "run"),
      Counted(report.steps_compared(), trains ? "step" : "model call")};
  if (trains) parts.push_back(Counted(coverage.parameters(), "parameter"));
  // Steps are counted only up to a divergence, and what was saved after that is beside the point.
  if (coverage.outputs() > 0 &&
      (!report.has_divergence() || report.divergence().component() == v1::OUTPUT))
    parts.push_back(Counted(coverage.outputs(), "saved tensor"));
  if (trains) parts.push_back(Counted(coverage.ranks(), "rank"));
  if (coverage.nodes() > 1) parts.push_back(Counted(coverage.nodes(), "node"));
  if (coverage.streams() > coverage.ranks()) parts.push_back(Counted(coverage.streams(), "stream"));
  const bool partial = coverage.stopped_early() && report.verdict() == v1::IDENTICAL;
  std::string text = absl::StrJoin(parts, ", ") + (partial ? "; not the rest of the script" : "");
  if (coverage.level() == v1::LEVEL_LIGHT)
    StrAppend(&text, "; the state only at every 16th step, and the weights at the end");
  if (report.has_diagnosis()) {
    StrAppend(&text, "; ", Counted(report.diagnosis().runs(), "run"), " in all");
  } else if (report.has_explanation()) {
    StrAppend(&text, "; then ", report.explanation().runs(), " of up to ",
              report.explanation().budget(), " more runs for the cause");
  }
  return text;
}

std::string RunToRun(const v1::Report& report) {
  if (report.has_divergence()) {
    const auto& runs = report.divergence().runs();
    return StrCat("DIVERGED: one seed, run twice, parts at step ", report.divergence().step(),
                  ", so some of the spread is not the seeds'. See: twinrun compare ", report.job(),
                  "/", runs[0], " ", report.job(), "/", runs[1]);
  }
  if (report.verdict() != v1::IDENTICAL) return "";
  const auto has_gap = [](const v1::VariantResult& one) { return one.repeated_seed().gap() > 0; };
  return std::ranges::any_of(report.seeds().variants(), has_gap)
             ? "IDENTICAL in training, but one seed, run twice, gives two values of the metric, so "
               "some of the spread is from how that is measured"
             : "IDENTICAL: one seed, run twice, gives the same bits, so all the spread is the "
               "seeds'";
}

}  // namespace

std::string WhatDiffers(const v1::Divergence& divergence) {
  std::string text(divergence.file().empty() ? ComponentNoun(divergence.component()) : "the file");
  // A baseline holds no tensors' names, so only the component can be named.
  if (divergence.name().empty() && divergence.component() != v1::STEP_COUNT) {
    text =
        StrCat("the ",
               absl::StrReplaceAll(
                   absl::AsciiStrToLower(v1::Component_Name(divergence.component())), {{"_", " "}}),
               divergence.component() == v1::GRADIENT || divergence.component() == v1::PARAMETER ||
                       divergence.component() == v1::BUFFER
                   ? "s"
                   : "");
  }
  if (!divergence.name().empty()) StrAppend(&text, " ", divergence.name());
  if (divergence.differing() > 1) StrAppend(&text, " and ", divergence.differing() - 1, " more");
  if (!divergence.detail().empty()) StrAppend(&text, " (", divergence.detail(), ")");
  return text;
}

void AddDivergence(const v1::Report& report, Outline& page) {
  if (!report.has_divergence() || report.has_diff()) return;
  const v1::Divergence& divergence = report.divergence();
  page.Row("what differs", WhatDiffers(divergence));
  page.Row("called at", divergence.called_at());
  if (report.coverage().streams() > 1 ||
      (divergence.component() == v1::STEP_COUNT && report.restarts().empty())) {
    const std::string place = DescribePlace(divergence);
    if (!divergence.stream().empty())
      page.Row("where", StrCat(divergence.stream(), place.empty() ? "" : ", on ", place));
  }
  if (report.coverage().runs() > 2 && report.restarts().empty())
    page.Row("between", absl::StrJoin(divergence.runs(), " and "));
  page.Row("loss", LossLine(report));
  for (const v1::SuspectDevice& suspect : report.suspect_devices()) {
    page.Row("suspect device", StrCat(suspect.device(), ": ", suspect.evidence()));
    page.Row("next", "Have that device tested, and run the job again without it.");
  }
  if (divergence.component() == v1::OUTPUT && !report.cause().confirmed() && !report.has_record() &&
      report.restarts().empty()) {
    page.Row("next", "If that file is meant to differ, leave it out with --ignore-output.");
  }
  if (divergence.component() == v1::EVALUATION && report.coverage().streams() > 0 &&
      report.restarts().empty() && !report.cause().confirmed()) {
    page.Row("next", "If it is random on purpose, as a preview is, pass --training-only.");
  }
  if (!report.baseline().empty()) {
    page.Row("next", StrCat("If the change is meant, run it with --save-baseline ",
                            ShellWords({report.baseline()}), " in place of --baseline."));
  }
  page.Block("next", report.next_step());
}

void AddRunToRun(const v1::Report& report, Outline& page) {
  page.Row("run to run", RunToRun(report));
}

void AddObstacle(const v1::Report& report, Outline& page) {
  page.Block("stderr", report.obstacle().stderr_tail());
  page.Row("next", report.obstacle().next_step());
}

void AddConditions(const v1::Report& report, Outline& page) {
  if (!report.has_seeds() && !report.has_record() && !report.has_diff()) {
    page.Row("checked", Checked(report));
    AddMatches(report, page);
  }
  AddProfile(report, page);
  if (report.runs().empty()) return;
  const v1::Fingerprint& first = report.runs(0).fingerprint();
  const v1::Fingerprint& last = report.runs().rbegin()->fingerprint();
  const bool has_two = report.has_diff() && first.stack_id() != last.stack_id();
  page.Row(has_two ? "stack of A" : "stack", DescribeStack(first));
  if (has_two) page.Row("stack of B", DescribeStack(last));
}

std::string JobName(const v1::JobSpec& spec) {
  return spec.name().empty() ? CommandOf(spec) : spec.name();
}

std::string CommandOf(const v1::JobSpec& spec) {
  std::string command = ShellWords({spec.command().begin(), spec.command().end()});
  if (spec.before().empty() || std::ranges::equal(spec.before(), spec.command())) return command;
  return StrCat(ShellWords({spec.before().begin(), spec.before().end()}), "  against  ", command);
}

std::string UtcTime(const google::protobuf::Timestamp& time) {
  return absl::FormatTime("%Y-%m-%d %H:%M UTC", FromProto(time), absl::UTCTimeZone());
}

std::string DescribeStack(const v1::Fingerprint& fingerprint) {
  if (fingerprint.stack_id().empty()) return "";
  const v1::Software& software = fingerprint.software();
  std::string text;
  for (const auto& [name, version] : {std::pair("torch ", software.torch()),
                                      {"TensorFlow ", software.tensorflow()},
                                      {"JAX ", software.jax()}}) {
    if (!version.empty()) StrAppend(&text, name, version, ", ");
  }
  if (!software.gpus().empty()) StrAppend(&text, software.gpus(0).name(), ", ");
  StrAppend(&text, "CPU ", fingerprint.machine().instruction_set());
  if (const auto threads = fingerprint.settings().find("threads");
      threads != fingerprint.settings().end()) {
    StrAppend(&text, ", ", threads->second, threads->second == "1" ? " thread" : " threads");
  }
  return StrCat(text, " (stack ", fingerprint.stack_id().substr(0, 6), ")");
}

Cell VerdictCell(v1::Verdict verdict) {
  if (verdict == v1::VERDICT_UNSPECIFIED) return {"none yet", "quiet"};
  return {v1::Verdict_Name(verdict), EnumWord(verdict)};
}

}  // namespace twinrun
