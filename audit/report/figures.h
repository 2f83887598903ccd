// Plots that have been laid out. Each `at`, `from`, `to` and `size` is a percentage of the plot's
// width from the left, or of its height from the top.

#ifndef AUDIT_REPORT_FIGURES_H_
#define AUDIT_REPORT_FIGURES_H_

#include <string>
#include <vector>

namespace twinrun {

struct Tick {
  double at = 0;
  std::string label;
};

struct PlotLine {
  std::string name;
  // These two are SVG paths in a box of 100 by 100. `band` may be empty.
  std::string path;
  std::string band;
};

// The text that is shown while the mouse is over one vertical slice of a plot.
struct Readout {
  double from = 0;
  double size = 0;
  double at = 0;
  std::vector<std::string> lines = {};
};

struct Plot {
  std::string title;
  // What the horizontal axis counts.
  std::string unit = "step";
  std::vector<Tick> x_ticks = {};
  std::vector<Tick> y_ticks = {};
  std::vector<PlotLine> lines = {};
  std::vector<Tick> marks = {};
  std::vector<Readout> readouts = {};
  // A table of some of the values, for readers with no mouse. The first row is the heading.
  std::vector<std::vector<std::string>> values = {};
};

struct Shape {
  // "dot", "interval" or "mean"; or for a cell of a map, "same", "some" or "all".
  std::string kind;
  double at = 0;
  double size = 0;
  // Shown on hover.
  std::string text;
};

struct Strip {
  std::string label;
  // What its shapes show, in words.
  std::string summary;
  std::vector<Shape> shapes = {};
};

// Labelled rows over one axis.
struct Strips {
  std::string title;
  bool is_map = false;
  std::vector<Strip> rows = {};
  std::vector<Tick> ticks = {};
  // Lines through all rows.
  std::vector<Tick> marks = {};
};

}  // namespace twinrun

#endif  // AUDIT_REPORT_FIGURES_H_
