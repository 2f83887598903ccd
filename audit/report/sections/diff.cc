#include "audit/report/sections/diff.h"

#include <cmath>
#include <cstdlib>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "audit/report/plots/plot.h"
#include "audit/report/sections/causes.h"
#include "audit/report/sections/findings.h"
#include "audit/verdict/source_lines.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;
using Points = google::protobuf::RepeatedPtrField<v1::ErrorPoint>;

const char* NameOf(int side) { return side == 0 ? "A" : "B"; }

std::string Place(const v1::Cause& place) {
  std::vector<std::string> parts;
  if (!place.file().empty()) parts.push_back(FileAndLineOf(place) + " ");
  if (!place.op().empty()) parts.push_back(place.op());
  if (!place.module().empty()) parts.push_back("in " + place.module());
  if (!place.backward_node().empty()) parts.push_back("(backward pass)");
  if (!place.also_at().empty()) parts.push_back(StrCat("(run at ", place.also_at(0), ")"));
  return std::string(absl::StripTrailingAsciiWhitespace(absl::StrJoin(parts, " ")));
}

std::string Size(const v1::Report& report) {
  const v1::Diff& diff = report.diff();
  if (diff.allowed() <= 0) return "";
  if (!std::isfinite(diff.error())) return "it is not finite on one side";
  // The estimate saturates where the values are unrelated.
  const double times = diff.error() / diff.allowed();
  return absl::StrFormat("%s %.1e of its norm, where rounding allows %.1e: %.*f times as much",
                         diff.error() > 0.03 ? "at least" : "about", diff.error(), diff.allowed(),
                         times < 10 ? 1 : 0, times);
}

std::string Extent(const v1::Report& report) {
  if (report.runs().empty() || report.has_obstacle()) return "";
  const v1::Diff& diff = report.diff();
  std::vector<std::string> parts;
  const auto add = [&](int64_t count, std::string_view noun, std::string_view rest) {
    if (count > 0) parts.push_back(StrCat(Counted(count, noun), rest));
  };
  if (report.runs(0).steps() > 0) add(report.steps_compared(), "step", "");
  if (report.agreement() == v1::BITWISE)
    add(report.coverage().model_calls(), "model call", " of evaluation");
  add(diff.tensors(), "tensor", " (gradients, weights, buffers and saved ones)");
  add(diff.rows(), "row", " of evaluation");
  add(diff.fields(), "value", " in files");
  const bool is_partial = report.coverage().stopped_early() && report.agreement() != v1::DIFFERENT;
  return StrCat(absl::StrJoin(parts, ", "),
                report.agreement() == v1::BITWISE ? ""
                : diff.by_nudging()               ? ", against runs with nudged weights"
                                                  : ", in float64",
                is_partial ? "; not the rest of the script" : "");
}

void AddSides(const v1::Diff& diff, Outline& page) {
  for (int side = 0; side < diff.sides_size(); ++side)
    page.Block(NameOf(side), diff.sides(side).summary());
}

void AddFinding(const v1::Report& report, Outline& page) {
  const v1::Diff& diff = report.diff();
  if (report.agreement() == v1::DIFFERENT) {
    if (report.cause().kind() != v1::Cause::KIND_OTHER_SETTING)
      page.Row("what differs", WhatDiffers(report.divergence()));
    page.Row("called at", report.divergence().called_at());
    page.Row("size", Size(report));
    page.Row("cause", CauseLine(report.cause()));
  } else if (report.agreement() == v1::ROUNDING) {
    const v1::Divergence& first = report.divergence();
    const std::string when = !first.file().empty()                 ? "in " + first.file()
                             : first.component() == v1::EVALUATION ? "in evaluation"
                             : first.component() == v1::OUTPUT ? "in what is saved"
                                                               : StrCat("from step ", first.step());
    page.Row("bits differ", when + (diff.marked_operator() > 0 ? ", first at this operator:" : ""));
  }
  for (int side = 0; side < diff.sides_size(); ++side)
    page.Row(StrCat("  in ", NameOf(side)), Place(diff.sides(side).place()));
  if (diff.token() > 0)
    page.Row("tokens", StrCat("the first that changes is token ", diff.token(), " of sequence ",
                              diff.sequence()));
  page.Row("fix", report.cause().fix());
}

void AddExtent(const v1::Report& report, Outline& page) {
  page.Row("checked", Extent(report));
  if (report.agreement() == v1::ROUNDING && !report.diff().allow_rounding())
    page.Row("next", "To let rounding pass, as in CI, add --allow-rounding.");
}

void AddPlot(const std::string& title, const Points& points,
             const std::map<int64_t, std::string>& marks, const std::string& unit, Outline& page) {
  if (points.size() < 2) return;
  std::vector<PlotCurve> curves = {{"what rounding allows"}, {"how far apart the sides are"}};
  for (const v1::ErrorPoint& point : points) {
    curves[0].points.push_back(
        {point.position(), point.allowed(), std::pair(0.0, point.allowed())});
    curves[1].points.push_back({point.position(), point.error(), std::nullopt, point.name()});
  }
  if (auto plot = LayOut(title, curves, marks, Scale::kLogarithmic, unit))
    page.Add(*std::move(plot));
}

}  // namespace

void AddDiff(const v1::Report& report, Outline& page) {
  if (!report.has_diff()) return;
  AddSides(report.diff(), page);
  AddFinding(report, page);
  AddExtent(report, page);
  std::string_view label = "not compared";
  for (const std::string& skipped : report.coverage().skipped())
    page.Row(std::exchange(label, ""), skipped);
}

void AddDiffSections(const v1::Report& report, Document& document) {
  if (!report.has_diff()) return;
  const v1::Diff& diff = report.diff();
  const bool differs = report.agreement() == v1::DIFFERENT;
  Outline& page =
      document.Add(diff.marked_operator() > 0 || differs ? "Where the sides part" : "The sides");
  AddSides(diff, page);
  AddFinding(report, page);
  AddExtent(report, page);
  for (int side = 0; side < diff.sides_size(); ++side) {
    const v1::Cause& place = diff.sides(side).place();
    Listing listing = {.title = StrCat(NameOf(side), ": ", place.file()), .is_half = true};
    for (const v1::SourceLine& line : place.source())
      listing.lines.push_back(
          {line.text(), line.number() == place.line() ? "marked" : "", StrCat(line.number())});
    if (!listing.lines.empty()) page.Add(std::move(listing));
  }
  Outline& plots = document.Add("The error against rounding");
  std::map<int64_t, std::string> marks;
  if (diff.marked_operator() > 0)
    marks[diff.marked_operator()] = differs ? "they part" : "bits first differ";
  AddPlot("Through the layers, as a share of each value's norm", diff.operators(), marks,
          "operator", plots);
  marks.clear();
  const v1::Component component = report.divergence().component();
  if (differs && component != v1::EVALUATION && component != v1::OUTPUT)
    marks[report.divergence().step()] = "they part";
  AddPlot("Over the steps, for the tensor that is nearest to its band", diff.steps(), marks, "step",
          plots);
}

}  // namespace twinrun
