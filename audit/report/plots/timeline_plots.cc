#include "audit/report/plots/timeline_plots.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "audit/report/plots/axis.h"
#include "audit/report/plots/plot.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;

constexpr int kTicksInMap = 6;

PlotCurve CurveOf(const v1::Series& series) {
  PlotCurve curve = {series.name()};
  for (int i = 0; i < std::min(series.steps_size(), series.values_size()); ++i)
    curve.points.push_back({series.steps(i), series.values(i)});
  return curve;
}

std::string StepsOf(const v1::DifferenceMap& map, int column) {
  const int64_t first = map.columns(column);
  const int64_t last =
      column + 1 < map.columns_size() ? map.columns(column + 1) - 1 : map.last_step();
  return first == last ? "step " + StepLabel(first)
                       : StrCat("steps ", StepLabel(first), " to ", StepLabel(last));
}

Strips MapOf(const v1::DifferenceMap& map, int64_t diverged) {
  Strips strips = {.title = "How the difference spreads", .is_map = true};
  const int count = map.columns_size();
  const double width = 100.0 / count;
  const int origin =
      static_cast<int>(std::ranges::lower_bound(map.columns(), diverged) - map.columns().begin());
  const int stride = count / kTicksInMap + 1;
  for (int i = origin % stride; i < count; i += stride)
    strips.ticks.push_back({(i + 0.5) * width, StepLabel(map.columns(i))});
  strips.marks.push_back({origin * width, ""});
  for (const v1::DifferenceRow& row : map.rows()) {
    Strip strip = {row.name(), ""};
    for (int i = 0; i < std::min({count, row.compared_size(), row.differing_size()}); ++i) {
      if (row.compared(i) == 0) continue;
      if (row.differing(i) > 0 && strip.summary.empty())
        strip.summary = "from " + StepLabel(map.columns(i));
      strip.shapes.push_back({row.differing(i) == 0                ? "same"
                              : row.differing(i) < row.compared(i) ? "some"
                                                                   : "all",
                              i * width, width,
                              StrCat(StepsOf(map, i), ": ", row.differing(i), " of ",
                                     Counted(row.compared(i), "value"), " differ")});
    }
    if (strip.summary.empty()) strip.summary = "same";
    if (!strip.shapes.empty()) strips.rows.push_back(std::move(strip));
  }
  if (map.more_rows() > 0)
    absl::StrAppend(&strips.title, ", without ", Counted(map.more_rows(), "row"),
                    " that differ later");
  return strips;
}

}  // namespace

void AddTimelinePlots(const v1::Timeline& timeline, const v1::Divergence* divergence,
                      const v1::Restart* restart, Outline& page) {
  std::map<int64_t, std::string> parting;
  if (divergence != nullptr && !divergence->after_last_step() &&
      divergence->component() != v1::OUTPUT && divergence->component() != v1::EVALUATION)
    parting[divergence->step()] =
        divergence->earliest_step() > 0 ? "difference first seen" : "first difference";
  std::map<int64_t, std::string> marks = parting;
  const auto mark = [&](int64_t step, std::string_view label) {
    absl::StrAppend(&marks[step], marks[step].empty() ? "" : ", ", label);
  };
  if (restart != nullptr && restart->resumed_from() > 0)
    mark(restart->resumed_from(), "checkpoint");
  if (restart != nullptr) mark(restart->kill_after(), "kill");
  std::vector<PlotCurve> curves;
  std::ranges::transform(timeline.losses(), std::back_inserter(curves), CurveOf);
  if (auto plot = LayOut("Loss", curves, marks, Scale::kLinear)) page.Add(*std::move(plot));
  if (divergence == nullptr) return;
  if (std::ranges::any_of(timeline.gap().values(), [](double gap) { return gap != 0; })) {
    if (auto plot = LayOut("Gap between the losses, on a log scale", {CurveOf(timeline.gap())},
                           parting, Scale::kLogarithmic))
      page.Add(*std::move(plot));
  } else if (!timeline.gap().steps().empty()) {
    page.Add(
        Paragraph{"The losses are equal at every step that was compared, so they alone would not "
                  "have shown this."});
  }
  if (!timeline.map().columns().empty()) page.Add(MapOf(timeline.map(), divergence->step()));
}

}  // namespace twinrun
