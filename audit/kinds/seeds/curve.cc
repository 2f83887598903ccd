#include "audit/kinds/seeds/curve.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "audit/statistics/statistics.h"

namespace twinrun {
namespace {

constexpr int64_t kMaxBuckets = 256;

}  // namespace

void Curve::Bucket::Merge(const Bucket& other) {
  sum += other.sum;
  count += other.count;
  last_step = std::max(last_step, other.last_step);
}

void Curve::Add(int64_t step, double value) {
  if (step < 1 || !std::isfinite(value)) return;
  while (step > width_ * kMaxBuckets) Widen();
  const size_t index = (step - 1) / width_;
  if (index >= buckets_.size()) buckets_.resize(index + 1);
  buckets_[index].Merge({value, 1, step});
}

void Curve::Widen() {
  std::vector<Bucket> wider((buckets_.size() + 1) / 2);
  for (size_t i = 0; i < buckets_.size(); ++i) wider[i / 2].Merge(buckets_[i]);
  buckets_ = std::move(wider);
  width_ *= 2;
}

std::vector<v1::CurvePoint> Curve::Band(std::vector<Curve> curves) {
  int64_t width = 1;
  for (const Curve& curve : curves) width = std::max(width, curve.width_);
  for (Curve& curve : curves) {
    while (curve.width_ < width) curve.Widen();
  }
  std::vector<v1::CurvePoint> points;
  for (size_t index = 0; index < kMaxBuckets; ++index) {
    std::vector<double> means;
    v1::CurvePoint point;
    for (const Curve& curve : curves) {
      if (index >= curve.buckets_.size() || curve.buckets_[index].count == 0) continue;
      const Bucket& bucket = curve.buckets_[index];
      means.push_back(bucket.sum / bucket.count);
      point.set_step(std::max(point.step(), bucket.last_step));
    }
    if (means.empty()) continue;
    point.set_runs(static_cast<int>(means.size()));
    point.set_mean(std::reduce(means.begin(), means.end()) / point.runs());
    if (means.size() > 1) *point.mutable_band() = MeanInterval(means);
    points.push_back(std::move(point));
  }
  return points;
}

}  // namespace twinrun
