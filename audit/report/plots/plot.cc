#include "audit/report/plots/plot.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "audit/report/plots/axis.h"

namespace twinrun {
namespace {

constexpr int kReadouts = 100;
constexpr size_t kValuesInTable = 12;

struct Bounds {
  double low = std::numeric_limits<double>::infinity();
  double high = -low;

  void Add(double value) {
    if (!std::isfinite(value)) return;
    low = std::min(low, value);
    high = std::max(high, value);
  }
  Bounds Or(Bounds other) const { return low <= high ? *this : other; }
};

PlotLine Draw(const PlotCurve& curve, const Axis& x, const Axis& y) {
  const auto xy = [&](int64_t step, double value) {
    return absl::StrFormat("%.2f %.2f", x.Position(step), 100 - y.Position(value));
  };
  PlotLine line = {curve.name, "", ""};
  std::vector<std::string> upper;
  std::vector<std::string> lower;
  bool joined = false;
  for (const PlotPoint& point : curve.points) {
    const bool finite = std::isfinite(point.value);
    // A stroke of no length shows a lone point.
    if (finite)
      absl::StrAppend(&line.path, joined ? "L" : "M", xy(point.step, point.value),
                      joined ? "" : "h0");
    joined = finite;
    if (!point.band || !std::isfinite(point.band->first) || !std::isfinite(point.band->second))
      continue;
    lower.push_back(xy(point.step, point.band->first));
    upper.push_back(xy(point.step, point.band->second));
  }
  if (!upper.empty())
    line.band = absl::StrCat("M", absl::StrJoin(upper, "L"), "L",
                             absl::StrJoin(lower.rbegin(), lower.rend(), "L"), "Z");
  return line;
}

// Returns no text outside the curve. If the curve skips the step, it gives and names the next one.
std::string ValueAt(const PlotCurve& curve, int64_t step) {
  const auto point = std::ranges::lower_bound(curve.points, step, {}, &PlotPoint::step);
  if (point == curve.points.end() || step < curve.points.front().step) return "";
  return absl::StrCat(point->band ? absl::StrFormat("%.5g (%.5g to %.5g)", point->value,
                                                    point->band->first, point->band->second)
                                  : absl::StrFormat("%.9g", point->value),
                      point->step == step ? "" : " at step " + StepLabel(point->step),
                      point->note.empty() ? "" : ", ", point->note);
}

void AddReadouts(const std::vector<PlotCurve>& curves, const std::map<int64_t, std::string>& marks,
                 const Axis& x, Plot& plot) {
  std::map<int, int64_t> by_slice;
  for (const PlotCurve& curve : curves) {
    for (const PlotPoint& point : curve.points) {
      const auto known =
          by_slice
              .try_emplace(static_cast<int>(x.Position(point.step) * kReadouts / 100), point.step)
              .first;
      if (marks.contains(point.step) && !marks.contains(known->second)) known->second = point.step;
    }
  }
  plot.values = {{plot.unit}};
  for (const PlotCurve& curve : curves) plot.values[0].push_back(curve.name);
  const size_t stride = by_slice.size() / kValuesInTable + 1;
  for (const auto& [slice, step] : by_slice) {
    const double at = x.Position(step);
    const double from = plot.readouts.empty() ? 0 : (plot.readouts.back().at + at) / 2;
    if (!plot.readouts.empty()) plot.readouts.back().size = from - plot.readouts.back().from;
    Readout readout = {from, 100 - from, at, {plot.unit + " " + StepLabel(step)}};
    std::vector<std::string> row = {StepLabel(step)};
    for (const PlotCurve& curve : curves) {
      row.push_back(ValueAt(curve, step));
      if (!row.back().empty()) readout.lines.push_back(absl::StrCat(curve.name, ": ", row.back()));
    }
    if (plot.readouts.size() % stride == 0 || marks.contains(step) ||
        slice == by_slice.rbegin()->first)
      plot.values.push_back(std::move(row));
    plot.readouts.push_back(std::move(readout));
  }
}

}  // namespace

std::optional<Plot> LayOut(const std::string& title, const std::vector<PlotCurve>& curves,
                           const std::map<int64_t, std::string>& marks, Scale scale,
                           const std::string& unit) {
  Bounds steps;
  Bounds values;
  std::map<int64_t, std::string> all_marks = marks;
  for (const PlotCurve& curve : curves) {
    bool finite = true;
    for (const PlotPoint& point : curve.points) {
      steps.Add(point.step);
      if (scale == Scale::kLinear || point.value > 0) values.Add(point.value);
      if (point.band) values.Add(point.band->second);
      if (point.band && (scale == Scale::kLinear || point.band->first > 0))
        values.Add(point.band->first);
      if (!std::isfinite(point.value) && std::exchange(finite, false))
        all_marks.try_emplace(point.step, "not finite");
    }
  }
  if (steps.low > steps.high) return std::nullopt;
  for (const auto& [step, label] : marks) steps.Add(step);
  values = values.Or({1, 1});
  const Axis x = Axis::Steps(steps.low, steps.high);
  const Axis y =
      (scale == Scale::kLinear ? Axis::Linear : Axis::Logarithmic)(values.low, values.high);
  Plot plot = {.title = title, .unit = unit, .x_ticks = x.ticks()};
  for (const Tick& tick : y.ticks()) plot.y_ticks.push_back({100 - tick.at, tick.label});
  for (const PlotCurve& curve : curves) plot.lines.push_back(Draw(curve, x, y));
  for (const auto& [step, label] : all_marks)
    plot.marks.push_back(
        {x.Position(step), absl::StrCat(label, " (", unit, " ", StepLabel(step), ")")});
  AddReadouts(curves, all_marks, x, plot);
  return plot;
}

}  // namespace twinrun
