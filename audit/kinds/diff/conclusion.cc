#include "audit/kinds/diff/conclusion.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"
#include "audit/verdict/obstacle.h"
#include "audit/verdict/source_lines.h"
#include "platform/text.h"

namespace twinrun::diff {
namespace {

using absl::StrCat;

constexpr size_t kMostPoints = 400;

std::string Extent(bool trains, const v1::Report& report) {
  return StrCat(report.coverage().stopped_early() ? "the first " : "",
                Counted(report.steps_compared(), trains ? "step" : "model call"));
}

std::string When(const v1::Divergence& divergence, bool trains) {
  if (!divergence.file().empty()) return "in " + divergence.file();
  if (divergence.component() == v1::OUTPUT)
    return StrCat("in what is saved after step ", divergence.step());
  if (divergence.component() != v1::EVALUATION) return StrCat("at step ", divergence.step());
  if (divergence.call() == 0 && divergence.token() == 0)
    return StrCat("in evaluation", trains ? StrCat(" after step ", divergence.step()) : "");
  const std::string call = divergence.token() > 0 ? StrCat("at token ", divergence.token())
                                                  : StrCat("at model call ", divergence.call());
  return trains ? StrCat("in evaluation, ", call, " after step ", divergence.step()) : call;
}

}  // namespace

void ReportBitwise(bool trains, v1::Report& report) {
  report.set_verdict(v1::IDENTICAL);
  report.set_agreement(v1::BITWISE);
  report.set_headline("BITWISE: A and B give the same bits for " + Extent(trains, report));
}

void ReportRounding(const v1::Divergence& first_bits, bool trains, v1::Report& report) {
  report.set_verdict(v1::DIVERGED);
  report.set_agreement(v1::ROUNDING);
  *report.mutable_divergence() = first_bits;
  report.set_headline(StrCat("ROUNDING: A and B compute the same for ", Extent(trains, report),
                             ", and only round it differently"));
}

void ReportFinding(const Finding& finding, bool trains, v1::Report& report) {
  const v1::Divergence& divergence = finding.divergence;
  if (trains) report.set_steps_compared(std::min(report.steps_compared(), divergence.step()));
  if (finding.kind == Finding::Kind::kDoubt) {
    const bool is_result =
        divergence.component() == v1::OUTPUT || divergence.component() == v1::EVALUATION;
    const std::string next_step =
        !divergence.file().empty()
            ? "Leave that file out with --ignore-output, or all results with --training-only."
        : is_result ? "Give both sides the same batches, or leave results out with --training-only."
        : divergence.step() > 1
            ? StrCat("The steps before it differ only by rounding, which --steps ",
                     divergence.step() - 1, " reports.")
            : "Compare the two in float32, or on a smaller model.";
    ReportTrouble(
        MakeTrouble(v1::Obstacle::KIND_MAY_BE_ROUNDING,
                    StrCat(divergence.name(), " differs ",
                           divergence.file().empty() ? When(divergence, trains) + " " : "",
                           "and may be more than rounding: ", divergence.detail()),
                    next_step),
        report);
    report.set_headline("INCONCLUSIVE: " + report.obstacle().summary());
    return;
  }
  report.set_verdict(v1::DIVERGED);
  report.set_agreement(v1::DIFFERENT);
  *report.mutable_divergence() = divergence;
  v1::Diff& diff = *report.mutable_diff();
  diff.set_error(finding.error);
  diff.set_allowed(finding.allowed);
  for (const int side : {0, 1}) *diff.mutable_sides(side)->mutable_place() = finding.places[side];
  v1::Cause& cause = *report.add_causes() = finding.places[1];
  cause.set_step(divergence.step());
  cause.set_confirmed(!cause.file().empty());
  cause.set_evidence(
      cause.confirmed()
          ? "computed in float64 from the same state, the sides agree up to here, and not after it"
          : "");
  if (cause.fix().empty())
    cause.set_fix("If the two are meant to agree, give both sides the same.");
  *report.mutable_cause() = cause;
  report.set_headline(StrCat("DIFFERENT ", When(divergence, trains),
                             cause.file().empty() ? "" : ", from " + FileAndLineOf(cause)));
}

void ReportCoverage(const Findings& findings, v1::Report& report) {
  v1::Diff& diff = *report.mutable_diff();
  diff.set_tensors(findings.tensors);
  diff.set_rows(findings.rows);
  diff.set_fields(findings.fields);
  diff.clear_steps();
  for (const std::string& warning : findings.warnings) {
    if (std::ranges::count(report.warnings(), warning) == 0) report.add_warnings(warning);
  }
  AddPoints(findings.steps, findings.first ? findings.first->divergence.step() : 0,
            *diff.mutable_steps());
  for (const std::string& what : findings.not_compared) {
    if (std::ranges::count(report.coverage().skipped(), what) == 0)
      report.mutable_coverage()->add_skipped(what);
  }
}

void AddPoints(const std::vector<v1::ErrorPoint>& points, int64_t kept,
               google::protobuf::RepeatedPtrField<v1::ErrorPoint>& thinned) {
  const size_t stretch = (points.size() + kMostPoints - 1) / kMostPoints;
  for (size_t start = 0; start < points.size(); start += stretch) {
    const auto own = std::span(points).subspan(start, std::min(stretch, points.size() - start));
    *thinned.Add() = *std::ranges::max_element(own, {}, [&](const v1::ErrorPoint& point) {
      return std::pair(point.position() == kept, point.error() / point.allowed());
    });
  }
}

}  // namespace twinrun::diff
