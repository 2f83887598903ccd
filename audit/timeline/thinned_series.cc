#include "audit/timeline/thinned_series.h"

#include <cmath>

namespace twinrun {
namespace {

constexpr int64_t kMostSpans = 320;

}  // namespace

void ThinnedSeries::Span::Add(const Point& point) {
  if (!std::isfinite(point.value)) {
    if (!not_finite) not_finite = point;
    return;
  }
  if (!low || point.value < low->value) low = point;
  if (!high || point.value > high->value) high = point;
}

void ThinnedSeries::Widen() {
  std::vector<Span> wider((spans_.size() + 1) / 2);
  for (size_t i = 0; i < spans_.size(); ++i) {
    for (const auto& point : {spans_[i].low, spans_[i].high, spans_[i].not_finite}) {
      if (point) wider[i / 2].Add(*point);
    }
  }
  spans_ = std::move(wider);
  width_ *= 2;
}

void ThinnedSeries::Add(int64_t step, double value) {
  if (!last_) first_step_ = step;
  if (!last_ || kept_.contains(step)) exact_[step] = value;
  last_ = {step, value};
  while ((step - first_step_) / width_ >= kMostSpans) Widen();
  spans_.resize((step - first_step_) / width_ + 1);
  spans_.back().Add(*last_);
}

v1::Series ThinnedSeries::Take(const std::string& name) const {
  std::map<int64_t, double> points = exact_;
  for (const Span& span : spans_) {
    for (const auto& point : {span.low, span.high, span.not_finite, last_}) {
      if (point) points[point->step] = point->value;
    }
  }
  v1::Series series;
  series.set_name(name);
  for (const auto& [step, value] : points) {
    series.add_steps(step);
    series.add_values(value);
  }
  return series;
}

}  // namespace twinrun
