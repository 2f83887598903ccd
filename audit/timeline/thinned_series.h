// Thins a curve of any length as it is read, without losing its spikes.

#ifndef AUDIT_TIMELINE_THINNED_SERIES_H_
#define AUDIT_TIMELINE_THINNED_SERIES_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "twinrun/v1/timeline.pb.h"

namespace twinrun {

// Keeps the first and last points, those at the `kept` steps, and from each of a few hundred spans
// of steps the lowest, the highest and the first that is not finite.
class ThinnedSeries {
 public:
  explicit ThinnedSeries(std::set<int64_t> kept) : kept_(std::move(kept)) {}

  // Steps must rise.
  void Add(int64_t step, double value);
  v1::Series Take(const std::string& name) const;

 private:
  struct Point {
    int64_t step;
    double value;
  };
  struct Span {
    std::optional<Point> low, high, not_finite;

    void Add(const Point& point);
  };

  void Widen();

  std::set<int64_t> kept_;
  std::map<int64_t, double> exact_;
  std::optional<Point> last_;
  int64_t first_step_ = 0;
  int64_t width_ = 1;
  std::vector<Span> spans_;
};

}  // namespace twinrun

#endif  // AUDIT_TIMELINE_THINNED_SERIES_H_
