#include "audit/kinds/diff/values/sketches.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <iterator>

namespace twinrun::diff {
namespace {

constexpr size_t kMostSamples = 32;
constexpr size_t kLeastSamples = 4;
constexpr int kBitsOfReal = 16;
// One measured error is only a sample of what rounding can do, and a distance is an estimate.
constexpr double kMargin = 16;
constexpr double kCoarseMargin = 4;
constexpr double kStorageMargin = 2;
// A sound kernel may be this many times less accurate than another.
constexpr double kKernelMargin = 64;
// With nothing finer to measure against, this stands for the rounding of float64.
constexpr double kLeastEpsilon = 0x1p-40;

uint64_t SampleKey(uint64_t sample) { return sample >> kBitsOfReal; }

double RootMeanSquare(const double* first, const double* second = nullptr) {
  double square = 0;
  for (int i = 0; i < TWINRUN_SKETCH_FEATURES; ++i)
    square += std::pow(first[i] - (second == nullptr ? 0 : second[i]), 2);
  return std::sqrt(square / TWINRUN_SKETCH_FEATURES);
}

}  // namespace

Sketch Sketch::Parse(std::string_view bytes) {
  twinrun_sketch sums = {};
  Sketch broken = {};
  broken.count = broken.extremes = 1;
  if (bytes.size() < sizeof(sums) || bytes.size() % sizeof(uint64_t) != 0) return broken;
  std::memcpy(&sums, bytes.data(), sizeof(sums));
  if (!std::isfinite(std::sqrt(sums.square) + sums.count +
                     RootMeanSquare(sums.sums[0], sums.sums[1])))
    return broken;
  bytes.remove_prefix(sizeof(sums));
  Sketch sketch = {sums, std::vector<uint64_t>(bytes.size() / sizeof(uint64_t))};
  std::ranges::copy(bytes, reinterpret_cast<char*>(sketch.samples.data()));
  return sketch;
}

void Sketch::Add(const Sketch& part) {
  AddSketch(part, *this);
  samples.insert(samples.end(), part.samples.begin(), part.samples.end());
  std::ranges::stable_sort(samples, {}, SampleKey);
  samples.erase(std::ranges::unique(samples, {}, SampleKey).begin(), samples.end());
  samples.resize(std::min(samples.size(), kMostSamples));
}

double Sketch::norm() const { return std::sqrt(square); }

double Sketch::error() const { return std::sqrt(error_square); }

double Distance(const Sketch& first, const Sketch& second) {
  const double norm = std::max(first.norm(), second.norm());
  if (first.extremes != second.extremes) return 1;
  if (norm == 0) return 0;
  if (first.count == 1 && second.count == 1) return std::abs(first.sum - second.sum) / norm;
  double distance = std::abs(first.norm() - second.norm()) / norm;
  for (const int scale : {0, 1}) {
    // Where many elements are alike, their changes add up instead of cancelling.
    const double size = std::max(norm, RootMeanSquare(first.gains[scale]));
    distance = std::max(distance, RootMeanSquare(first.sums[scale], second.sums[scale]) / size);
  }
  return distance;
}

Overlap OverlapOf(const Sketch& first, const Sketch& second) {
  const auto& [smaller, larger] = first.count < second.count
                                      ? std::tie(first.samples, second.samples)
                                      : std::tie(second.samples, first.samples);
  Overlap overlap;
  size_t comparable = 0;
  size_t found = 0;
  for (const uint64_t sample : smaller) {
    if (larger.size() == kMostSamples && SampleKey(sample) > SampleKey(larger.back())) break;
    ++comparable;
    const auto same = std::ranges::find(larger, SampleKey(sample), SampleKey);
    if (same == larger.end()) continue;
    ++found;
    overlap.has_other_bits = overlap.has_other_bits || *same != sample;
  }
  overlap.is_contained = comparable > 0 && comparable >= std::min(kLeastSamples, smaller.size()) &&
                         10 * found >= 9 * comparable;
  return overlap;
}

Band::Band(const Both<double>& epsilons, bool inputs_are_coarse)
    : epsilons_(epsilons),
      is_coarse_(inputs_are_coarse),
      margin_(inputs_are_coarse ? kCoarseMargin : kMargin) {
  for (double& epsilon : epsilons_)
    epsilon = std::max(epsilon > 0 ? epsilon : kFloat32Epsilon, kLeastEpsilon);
  epsilon_ = std::min(std::max(epsilons_[0], epsilons_[1]), is_coarse_ ? 1 : kFloat32Epsilon);
}

double Band::Measured(const Both<double>& errors, double norm) const {
  double measured = 0;
  for (const int side : {0, 1}) {
    const double error = errors[side] * std::min(1.0, epsilon_ / epsilons_[side]) / norm;
    if (std::isfinite(error)) measured = std::max(measured, error);
  }
  return measured;
}

double Band::Allowed(const Both<double>& errors, double norm) const {
  return margin_ * std::max(epsilon_, Measured(errors, norm));
}

double Band::Allowed(const Sketch& first, const Sketch& second) const {
  return Allowed({first.error(), second.error()}, std::max(first.norm(), second.norm()));
}

double Band::AllowedForWeight(const Sketch& first, const Sketch& second) const {
  const double measured =
      Measured({first.error(), second.error()}, std::max(first.norm(), second.norm()));
  return kStorageMargin * epsilon_ + margin_ * std::max(0.0, measured - epsilon_);
}

double Band::MostError(int side, double others_error, double norm) const {
  const double scaled = others_error * std::max(1.0, epsilons_[side] / epsilons_[1 - side]);
  return kKernelMargin * std::max(scaled, epsilons_[side] * norm);
}

}  // namespace twinrun::diff
