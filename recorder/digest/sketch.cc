#include "recorder/digest/sketch.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace twinrun {
namespace {

constexpr int kFeatures = TWINRUN_SKETCH_FEATURES;
constexpr int kKnots = 512;
// Masks use the largest number of their type, which would drown all others.
constexpr double kLargest = 1e30;
// The root mean square of a significand whose logarithm is uniform.
constexpr double kUsualSignificand = 1.47;
// Sums are taken in blocks, so that their own rounding stays far below that of any tensor.
constexpr size_t kBlock = 1024;
constexpr int kSignificandBits = 52;
constexpr uint64_t kOne = uint64_t{1} << kSignificandBits;

// Two features, which every x86-64 CPU computes at once.
using Pair = double __attribute__((vector_size(2 * sizeof(double))));
static_assert(kFeatures == 4);

// The finalizer of SplitMix64.
constexpr uint64_t Mix(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

bool IsOrdinary(double x) { return std::abs(x) < kLargest; }

// A zigzag for each feature, with 2^kKnotBits knots in each octave.
template <int kKnotBits>
class Zigzags {
 public:
  Zigzags() {
    for (int feature = 0; feature < kFeatures; ++feature) {
      const auto noise = [&](int knot) {
        const uint64_t key = (kKnotBits * kFeatures + feature) * kKnots + knot % kKnots;
        return static_cast<double>(Mix(key) >> 11);
      };
      // Heights are differences of noise, so that neighbours cancel where the elements are dense.
      const auto height = [&](int knot) { return noise(knot + 1) - noise(knot); };
      double square = 0;
      for (int knot = 0; knot < kKnots; ++knot)
        square += std::pow(height(knot + 1) - height(knot), 2) / kKnots;
      const double scale = 1 / (std::sqrt(square) * kUsualSignificand * (1 << kKnotBits));
      for (int knot = 0; knot < kKnots; ++knot) {
        knots_[knot].height[feature / 2][feature % 2] = height(knot) * scale;
        knots_[knot].rise[feature / 2][feature % 2] = (height(knot + 1) - height(knot)) * scale;
      }
    }
  }

  // Writes the sums of f(x) to `sums`, and those of x times the slope of f to `gains`.
  void Sum(std::span<const double> elements, double* sums, double* gains) const {
    constexpr int kBelow = kSignificandBits - kKnotBits;
    constexpr double kPerStep = 1.0 / (uint64_t{1} << kBelow);
    std::array<Pair, 2> own_sums = {};
    std::array<Pair, 2> own_slopes = {};
    for (const double x : elements) {
      if (!IsOrdinary(x)) continue;
      const auto bits = std::bit_cast<uint64_t>(x);
      const Knot& knot = knots_[((bits >> kBelow) + (bits >> 63) * (kKnots / 2 + 1)) % kKnots];
      const auto step = static_cast<int64_t>(bits % (uint64_t{1} << kBelow));
      const auto significand = static_cast<int64_t>(bits % kOne + kOne);
      const double along = x * (static_cast<double>(step) * kPerStep);
      const double stretched = x * (static_cast<double>(significand) * kPerStep);
      own_sums[0] += x * knot.height[0] + along * knot.rise[0];
      own_sums[1] += x * knot.height[1] + along * knot.rise[1];
      own_slopes[0] += stretched * knot.rise[0];
      own_slopes[1] += stretched * knot.rise[1];
    }
    for (int i = 0; i < kFeatures; ++i) {
      sums[i] = own_sums[i / 2][i % 2];
      gains[i] = sums[i] + own_slopes[i / 2][i % 2];
    }
  }

 private:
  struct Knot {
    std::array<Pair, 2> height;
    std::array<Pair, 2> rise;
  };
  std::array<Knot, kKnots> knots_ = {};
};

twinrun_sketch SketchOfBlock(std::span<const double> precise, std::span<const double> real) {
  static const Zigzags<6> fine;
  static const Zigzags<2> coarse;
  double extremes = 0;
  double sum = 0;
  double square = 0;
  double error_square = 0;
  uint64_t bits = 0;
  for (size_t i = 0; i < precise.size(); ++i) {
    const double x = precise[i];
    bits += Mix(real[i] == 0 ? 0 : std::bit_cast<uint64_t>(real[i]));
    if (!IsOrdinary(x)) {
      ++extremes;
      continue;
    }
    sum += x;
    square += x * x;
    error_square += (real[i] - x) * (real[i] - x);
  }
  twinrun_sketch sketch = {
      static_cast<double>(precise.size()), extremes, sum, square, error_square, {}, {}, bits};
  fine.Sum(precise, sketch.sums[0], sketch.gains[0]);
  coarse.Sum(precise, sketch.sums[1], sketch.gains[1]);
  return sketch;
}

}  // namespace

void AddSketch(const twinrun_sketch& part, twinrun_sketch& whole) {
  whole.count += part.count;
  whole.extremes += part.extremes;
  whole.sum += part.sum;
  whole.square += part.square;
  whole.error_square += part.error_square;
  for (const int scale : {0, 1}) {
    for (int i = 0; i < kFeatures; ++i) {
      whole.sums[scale][i] += part.sums[scale][i];
      whole.gains[scale][i] += part.gains[scale][i];
    }
  }
  whole.bits += part.bits;
}

twinrun_sketch SketchOf(std::span<const double> precise, std::span<const double> real) {
  twinrun_sketch sketch = {};
  for (size_t start = 0; start < precise.size(); start += kBlock) {
    const size_t size = std::min(kBlock, precise.size() - start);
    AddSketch(SketchOfBlock(precise.subspan(start, size), real.subspan(start, size)), sketch);
  }
  return sketch;
}

size_t SamplesOf(std::span<const double> precise, std::span<const double> real,
                 std::span<uint64_t> samples) {
  constexpr int kDropped = 20;
  constexpr uint64_t kKey = ~uint64_t{0} << 16;
  size_t count = 0;
  for (size_t i = 0; i < precise.size() && !samples.empty(); ++i) {
    if (precise[i] == 0 || !IsOrdinary(precise[i])) continue;
    const uint64_t bits = std::bit_cast<uint64_t>(precise[i]) + (uint64_t{1} << (kDropped - 1));
    const uint64_t key = Mix(bits >> kDropped) & kKey;
    if (count == samples.size() && key >= samples.back()) continue;
    const auto at = std::ranges::lower_bound(samples.first(count), key);
    if (at != samples.begin() + count && (*at & kKey) == key) continue;
    count = std::min(count + 1, samples.size());
    std::shift_right(at, samples.begin() + count, 1);
    *at = key | (Mix(std::bit_cast<uint64_t>(real[i])) & ~kKey);
  }
  return count;
}

}  // namespace twinrun
