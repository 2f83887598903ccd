// Estimates how far apart two tensors are from their sketches, and how far rounding could take
// them. Every such figure is a share of the larger tensor's norm.

#ifndef AUDIT_KINDS_DIFF_VALUES_SKETCHES_H_
#define AUDIT_KINDS_DIFF_VALUES_SKETCHES_H_

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "recorder/digest/sketch.h"

namespace twinrun::diff {

// A side's number: 0 for A, and 1 for B.
template <typename T>
using Both = std::array<T, 2>;
inline constexpr Both<const char*> kSideNames = {"A", "B"};

inline constexpr double kFloat32Epsilon = 0x1p-24;
// Two ways to compute one value in float64 are taken to be closer than this.
inline constexpr double kFloat64Noise = 0x1p-36;

struct Sketch : twinrun_sketch {
  // As twinrun_sample gives them. Only the results of operators have any.
  std::vector<uint64_t> samples = {};

  // Bytes that are no sketch give that of a NaN, which matches no sound tensor.
  static Sketch Parse(std::string_view bytes);

  void Add(const Sketch& part);
  double norm() const;
  // The norm of what rounding did to it. It is not finite after an overflow.
  double error() const;
};

double Distance(const Sketch& first, const Sketch& second);

struct Overlap {
  // Nearly all values of the smaller tensor are in the larger.
  bool is_contained = false;
  bool has_other_bits = false;
};
Overlap OverlapOf(const Sketch& first, const Sketch& second);

// What rounding allows, for two sides that compute in given types.
//
// The sides are compared in float64, so they differ only by what was rounded before it entered
// them, such as a constant. That is at most float32's rounding, unless it entered in a coarser
// type. So the error that was measured in a coarser type is scaled down to what float32 would have
// done.
class Band {
 public:
  Band(const Both<double>& epsilons, bool inputs_are_coarse);

  // `errors` are what rounding did to the value on each side, and `norm` is its size.
  double Allowed(const Both<double>& errors, double norm) const;
  double Allowed(const Sketch& first, const Sketch& second) const;
  // For a weight, whose error from being stored needs no margin.
  double AllowedForWeight(const Sketch& first, const Sketch& second) const;
  // What is allowed however small the measured errors are.
  double least() const { return margin_ * epsilon_; }
  // A value that needs a wider band than this cannot be vouched for.
  double widest() const { return is_coarse_ ? 0.25 : 0.01; }
  bool is_coarse() const { return is_coarse_; }

  // The most that one side's real error may be, given the other side's. Both are norms.
  double MostError(int side, double others_error, double norm) const;

 private:
  double Measured(const Both<double>& errors, double norm) const;

  Both<double> epsilons_;
  bool is_coarse_;
  double epsilon_;
  double margin_;
};

}  // namespace twinrun::diff

#endif  // AUDIT_KINDS_DIFF_VALUES_SKETCHES_H_
