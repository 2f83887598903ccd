// Lays curves out over an axis of steps.

#ifndef AUDIT_REPORT_PLOTS_PLOT_H_
#define AUDIT_REPORT_PLOTS_PLOT_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "audit/report/figures.h"

namespace twinrun {

struct PlotPoint {
  int64_t step;
  double value;
  std::optional<std::pair<double, double>> band = {};
  // It is shown beside the value.
  std::string note = {};
};

struct PlotCurve {
  std::string name;
  // The points are sorted by step. A value that is not finite breaks the line.
  std::vector<PlotPoint> points = {};
};

enum class Scale { kLinear, kLogarithmic };

// `marks` has labels for some steps. Returns nullopt if no curve has a point.
std::optional<Plot> LayOut(const std::string& title, const std::vector<PlotCurve>& curves,
                           const std::map<int64_t, std::string>& marks, Scale scale,
                           const std::string& unit = "step");

}  // namespace twinrun

#endif  // AUDIT_REPORT_PLOTS_PLOT_H_
