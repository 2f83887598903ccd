#include "audit/kinds/diff/values/sketches.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "audit/kinds/diff/values/tensor_sets.h"

namespace twinrun::diff {
namespace {

using Tensor = std::vector<double>;

const Band kFloat32({kFloat32Epsilon, kFloat32Epsilon}, false);

Tensor Normal(size_t count, double scale, int seed) {
  std::mt19937 generator(seed);
  Tensor values(count);
  for (double& value : values) value = std::normal_distribution(0.0, scale)(generator);
  return values;
}

Tensor Times(Tensor values, double factor) {
  for (double& value : values) value *= factor;
  return values;
}

Sketch Of(const Tensor& precise) {
  Tensor real = precise;
  for (double& value : real) value = static_cast<float>(value);
  Sketch sketch = {SketchOf(precise, real), std::vector<uint64_t>(32)};
  sketch.samples.resize(SamplesOf(precise, real, sketch.samples));
  return sketch;
}

TEST(Sketches, TheDistanceIsEstimatedAtEverySizeAndScale) {
  for (int seed = 0; seed < 200; ++seed) {
    const size_t count = size_t{16} << (seed % 12);
    const double scale = std::pow(10, seed % 17 - 10);
    const double distance = std::pow(10, -3 - seed % 9);
    const Tensor first = Normal(count, scale, seed);
    Tensor second = Normal(count, scale * distance, seed + 1000);
    std::ranges::transform(first, second, second.begin(), std::plus());
    const double estimate = Distance(Of(first), Of(second));
    EXPECT_GT(estimate, distance / 5) << seed;
    EXPECT_LT(estimate, distance * 4) << seed;
  }
}

TEST(Sketches, OrderPartsAndZerosMakeNoDifference) {
  const Tensor whole = Normal(5000, 1, 1);
  Sketch parts = Of(Tensor(whole.rbegin(), whole.rbegin() + 1234));
  parts.Add(Of(Tensor(100, 0)));
  parts.Add(Of(Tensor(whole.begin(), whole.end() - 1234)));
  EXPECT_LT(Distance(Of(whole), parts), 1e-13);
  EXPECT_EQ(Of(whole).bits, parts.bits);
  EXPECT_EQ(Of(whole).samples, parts.samples);
}

TEST(Sketches, ARoundedConstantStaysInTheBandEvenIfAllElementsAreAlike) {
  for (const Tensor& tensor : {Normal(1 << 20, 1, 2), Tensor(1 << 20, 0.3)}) {
    const Sketch first = Of(tensor);
    const Sketch second = Of(Times(tensor, 1 + 3e-8));
    EXPECT_LT(Distance(first, second), kFloat32.AllowedForWeight(first, second));
    EXPECT_GT(Distance(first, Of(Times(tensor, 1 + 1e-5))), kFloat32.Allowed(first, second));
  }
}

TEST(Sketches, OneWrongElementInAMillionIsBeyondTheBand) {
  Tensor tensor = Normal(1 << 20, 1, 3);
  const Sketch first = Of(tensor);
  for (const double wrong : {-tensor[7], std::nan("")}) {
    tensor[7] = wrong;
    EXPECT_GT(Distance(first, Of(tensor)), kFloat32.Allowed(first, first));
  }
}

TEST(Sketches, APaddedTensorContainsItsOwnRowsAndNoOthers) {
  const Tensor padded = Normal(4000, 1, 4);
  const Tensor rows(padded.begin(), padded.begin() + 2500);
  EXPECT_TRUE(OverlapOf(Of(rows), Of(padded)).is_contained);
  EXPECT_FALSE(OverlapOf(Of(rows), Of(padded)).has_other_bits);
  EXPECT_FALSE(OverlapOf(Of(Times(rows, 1.0001)), Of(padded)).is_contained);
}

TEST(Sketches, BytesThatAreNoSketchMatchNothing) {
  EXPECT_EQ(Distance(Sketch::Parse("short"), Of({1, 2})), 1);
  EXPECT_EQ(Distance(Sketch::Parse(std::string(sizeof(twinrun_sketch), '\xff')), Of({1, 2})), 1);
}

TEST(TensorSets, RegroupedTensorsMatchUnlessOneOfThemDiffers) {
  const Tensor query = Normal(300, 1, 5);
  const Tensor key = Normal(300, 1, 6);
  Tensor fused = query;
  fused.insert(fused.end(), key.begin(), key.end());
  const auto compare = [&](double factor) {
    const std::vector<NamedSketch> split = {{"Old.q", Of(query)},
                                            {"Old.k", Of(Times(key, factor))}};
    return CompareTensorSets({split, {{"New.qk", Of(fused)}}}, kFloat32, false);
  };
  EXPECT_FALSE(compare(1).differs());
  EXPECT_TRUE(compare(1.0001).differs());
}

TEST(TensorSets, ASmallTensorIsNotDrownedByALargeOne) {
  const NamedSketch large = {"Net.large", Of(Normal(10000, 1, 7))};
  const Tensor small = Normal(8, 1e-4, 8);
  const SetComparison result = CompareTensorSets(
      {{{large, {"Net.small", Of(small)}}, {large, {"Net.small", Of(Times(small, 1.01))}}}},
      kFloat32, false);
  EXPECT_TRUE(result.differs());
  EXPECT_EQ(result.name, "Net.small");
}

}  // namespace
}  // namespace twinrun::diff
