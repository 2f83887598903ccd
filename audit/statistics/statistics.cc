#include "audit/statistics/statistics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <random>
#include <ranges>
#include <utility>

#include "audit/statistics/distributions.h"

namespace twinrun {
namespace {

constexpr double kPower = 0.8;
constexpr int kMostSeeds = 1'000'000;
// Up to this many pairs, every pattern of signs is tried. Above it, 2^16 patterns are drawn.
constexpr size_t kExactPairs = 16;
// Differences that agree to this part of their size are equal but for rounding, as those of an
// accuracy often are.
constexpr double kRounding = 1e-4;

double Mean(std::span<const double> values) {
  // Sums the offsets from the first value, so that the mean of equal values is exact.
  double sum = 0;
  for (const double value : values) sum += value - values[0];
  return values[0] + sum / std::ssize(values);
}

double Covariance(std::span<const double> a, std::span<const double> b) {
  const std::array means = {Mean(a), Mean(b)};
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += (a[i] - means[0]) * (b[i] - means[1]);
  return sum / (std::ssize(a) - 1);
}

double Deviation(std::span<const double> values) { return std::sqrt(Covariance(values, values)); }

v1::Interval Around(double centre, double error, double freedom) {
  const double reach = CriticalT(freedom, kSignificance) * error;
  v1::Interval interval;
  interval.set_low(centre - reach);
  interval.set_high(centre + reach);
  return interval;
}

double PermutationP(std::span<const double> differences) {
  const bool exact = differences.size() <= kExactPairs;
  const uint64_t patterns = uint64_t{1} << std::min(differences.size(), kExactPairs);
  double seen = 0;
  double size = 0;
  for (const double difference : differences) {
    seen += difference;
    size += std::abs(difference);
  }
  // The standard fixes this generator's numbers, so a report is the same wherever it is made.
  std::mt19937_64 random(differences.size());
  double extreme = 0;
  for (uint64_t pattern = 0; pattern < patterns; ++pattern) {
    uint64_t signs = pattern;
    double sum = 0;
    for (size_t i = 0; i < differences.size(); ++i, signs >>= 1) {
      if (!exact && i % 64 == 0) signs = random();
      sum += (signs & 1) != 0 ? -differences[i] : differences[i];
    }
    if (std::abs(sum) >= std::abs(seen) - 1e-12 * size) ++extreme;
  }
  return exact ? extreme / patterns : (extreme + 1) / (patterns + 1);
}

void CountWins(const Paired& pair, double sign, v1::Effect& effect) {
  double wins = 0;
  for (size_t i = 0; i < pair.variant.size(); ++i) {
    if (sign * pair.variant[i] > sign * pair.against[i]) effect.set_wins(effect.wins() + 1);
    for (const double other : pair.against) {
      wins += pair.variant[i] == other ? 0.5 : sign * pair.variant[i] > sign * other ? 1 : 0;
    }
  }
  effect.set_probability_of_improvement(wins / effect.pairs() / effect.pairs());
}

// `deviation` is that of one difference, and each seed after the first adds `freedom` degrees.
void TestByT(double deviation, int freedom, double level, v1::Effect& effect) {
  const int pairs = effect.pairs();
  const double error = deviation / std::sqrt(pairs);
  effect.set_p_value(TwoSidedP(freedom * (pairs - 1), effect.difference() / error));
  *effect.mutable_interval() = Around(effect.difference(), error, freedom * (pairs - 1));
  effect.set_smallest_effect(ShiftForPower(freedom * (pairs - 1), level, kPower) * error);
  const auto too_few = [&](int seeds) {
    const double shift = std::abs(effect.difference()) / deviation * std::sqrt(seeds);
    return PowerOfT(freedom * (seeds - 1), level, shift) < kPower;
  };
  const auto counts = std::views::iota(2, kMostSeeds + 1);
  const auto enough = std::ranges::partition_point(counts, too_few);
  if (enough != counts.end()) effect.set_seeds_needed(*enough);
}

void TestBySigns(double level, v1::Effect& effect) {
  effect.set_test(v1::Effect::TEST_SIGN);
  effect.set_p_value(effect.difference() == 0 ? 1 : std::ldexp(2, -effect.pairs()));
  if (effect.difference() != 0) {
    effect.set_seeds_needed(static_cast<int>(std::floor(std::log2(2 / level))) + 1);
  }
}

// Two variances are equal if and only if sums and differences are uncorrelated.
void CompareSpreads(const Paired& pair, std::span<const double> differences, v1::Effect& effect) {
  if (Deviation(pair.against) == 0) return;
  effect.set_spread_ratio(Deviation(pair.variant) / Deviation(pair.against));
  std::vector<double> sums = pair.variant;
  for (size_t i = 0; i < sums.size(); ++i) sums[i] += pair.against[i];
  const double scale = Deviation(sums) * Deviation(differences);
  if (effect.pairs() < 3 || effect.test() != v1::Effect::TEST_PAIRED_T || scale == 0) return;
  const double r = Covariance(sums, differences) / scale;
  // This happens when one side is constant, which the test's normal distribution cannot give.
  if (1 - r * r < 1e-12) return;
  const double freedom = effect.pairs() - 2;
  effect.set_spread_p_value(TwoSidedP(freedom, r * std::sqrt(freedom / (1 - r * r))));
}

v1::Effect Measure(const Paired& pair, v1::Direction direction, double level) {
  std::vector<double> differences = pair.variant;
  for (size_t i = 0; i < differences.size(); ++i) differences[i] -= pair.against[i];
  v1::Effect effect;
  effect.set_pairs(static_cast<int>(differences.size()));
  effect.set_difference(Mean(differences));
  effect.set_permutation_p_value(PermutationP(differences));
  CountWins(pair, direction == v1::DIRECTION_HIGHER ? 1 : -1, effect);
  const double unpaired = std::hypot(Deviation(pair.variant), Deviation(pair.against));
  if (unpaired == 0) {
    TestBySigns(level, effect);
    return effect;
  }
  effect.set_effect_size(effect.difference() / (unpaired / std::sqrt(2.0)));
  const bool tied = Deviation(differences) <= kRounding * std::abs(effect.difference());
  effect.set_test(tied ? v1::Effect::TEST_UNPAIRED_T : v1::Effect::TEST_PAIRED_T);
  TestByT(tied ? unpaired : Deviation(differences), tied ? 2 : 1, level, effect);
  CompareSpreads(pair, differences, effect);
  return effect;
}

// Holm's step-down correction, in place.
void Correct(std::vector<std::pair<double, v1::Effect*>>& tests) {
  std::ranges::sort(tests);
  double floor = 0;
  for (size_t i = 0; i < tests.size(); ++i) {
    floor = tests[i].first = std::clamp(tests[i].first * (tests.size() - i), floor, 1.0);
  }
}

}  // namespace

v1::Interval MeanInterval(std::span<const double> values) {
  return Around(Mean(values), Deviation(values) / std::sqrt(values.size()), std::ssize(values) - 1);
}

v1::Spread Describe(std::span<const double> values) {
  std::vector<double> sorted(values.begin(), values.end());
  std::ranges::sort(sorted);
  const size_t count = sorted.size();
  const auto middle = [&](size_t cut) { return Mean({&sorted[cut], count - 2 * cut}); };
  v1::Spread spread;
  spread.set_count(static_cast<int>(count));
  spread.set_mean(Mean(values));
  *spread.mutable_mean_interval() = MeanInterval(values);
  spread.set_standard_deviation(Deviation(values));
  const auto bound = [&](double probability) {
    return Deviation(values) * std::sqrt((count - 1) / ChiSquaredQuantile(count - 1, probability));
  };
  spread.mutable_standard_deviation_interval()->set_low(bound(1 - kSignificance / 2));
  spread.mutable_standard_deviation_interval()->set_high(bound(kSignificance / 2));
  spread.set_median(middle((count - 1) / 2));
  spread.set_interquartile_mean(middle(count / 4));
  spread.set_minimum(sorted.front());
  spread.set_maximum(sorted.back());
  return spread;
}

std::vector<v1::Effect> MeasureEffects(std::span<const Paired> comparisons,
                                       v1::Direction direction) {
  std::vector<v1::Effect> effects;
  for (const Paired& pair : comparisons) {
    // This is Holm's strictest level, which an effect must meet if it is the only real one.
    effects.push_back(Measure(pair, direction, kSignificance / std::ssize(comparisons)));
  }
  std::vector<std::pair<double, v1::Effect*>> means;
  std::vector<std::pair<double, v1::Effect*>> spreads;
  for (v1::Effect& effect : effects) {
    means.emplace_back(effect.p_value(), &effect);
    if (effect.has_spread_p_value()) spreads.emplace_back(effect.spread_p_value(), &effect);
  }
  Correct(means);
  Correct(spreads);
  for (const auto& [p, effect] : means) effect->set_adjusted_p_value(p);
  for (const auto& [p, effect] : spreads) effect->set_spread_p_value(p);
  return effects;
}

v1::VariantComparison::Outcome Judge(const v1::Effect& effect, v1::Direction direction) {
  if (!(effect.adjusted_p_value() < kSignificance)) {
    return v1::VariantComparison::OUTCOME_NOT_DISTINGUISHABLE;
  }
  return (effect.difference() > 0) == (direction == v1::DIRECTION_HIGHER)
             ? v1::VariantComparison::OUTCOME_BETTER
             : v1::VariantComparison::OUTCOME_WORSE;
}

}  // namespace twinrun
