// Places values along a plot, and picks round ones to label.

#ifndef AUDIT_REPORT_PLOTS_AXIS_H_
#define AUDIT_REPORT_PLOTS_AXIS_H_

#include <string>
#include <vector>

#include "audit/report/figures.h"

namespace twinrun {

class Axis {
 public:
  // Spans exactly the steps from `first` to `last`.
  static Axis Steps(double first, double last);
  // Extends the bounds to round values.
  static Axis Linear(double low, double high);
  // The bounds must be positive. Zero gets a tick of its own, below them.
  static Axis Logarithmic(double low, double high);

  // Returns the value's position along the axis, from 0 to 100.
  double Position(double value) const;
  const std::vector<Tick>& ticks() const { return ticks_; }

 private:
  Axis(double low, double high, bool logarithmic)
      : low_(low), high_(high), logarithmic_(logarithmic) {}

  double low_;
  double high_;
  bool logarithmic_;
  std::vector<Tick> ticks_;
};

// "1,250,000".
std::string StepLabel(double step);

}  // namespace twinrun

#endif  // AUDIT_REPORT_PLOTS_AXIS_H_
