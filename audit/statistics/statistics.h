// The statistics of a seeds audit. Each list of values must hold at least two, all finite.

#ifndef AUDIT_STATISTICS_STATISTICS_H_
#define AUDIT_STATISTICS_STATISTICS_H_

#include <span>
#include <vector>

#include "twinrun/v1/seeds.pb.h"

namespace twinrun {

inline constexpr double kSignificance = 0.05;

v1::Spread Describe(std::span<const double> values);

// The 95% interval of the values' mean.
v1::Interval MeanInterval(std::span<const double> values);

// A variant's metric and that of the one it is compared with, seed by seed.
struct Paired {
  std::vector<double> variant;
  std::vector<double> against;
};

// Returns an effect for each comparison. P-values and powers allow for the number of comparisons.
std::vector<v1::Effect> MeasureEffects(std::span<const Paired> comparisons,
                                       v1::Direction direction);

v1::VariantComparison::Outcome Judge(const v1::Effect& effect, v1::Direction direction);

}  // namespace twinrun

#endif  // AUDIT_STATISTICS_STATISTICS_H_
