// A run's values over its steps, in bounded memory, and the band of several runs.

#ifndef AUDIT_KINDS_SEEDS_CURVE_H_
#define AUDIT_KINDS_SEEDS_CURVE_H_

#include <cstdint>
#include <vector>

#include "twinrun/v1/seeds.pb.h"

namespace twinrun {

class Curve {
 public:
  // Steps count from 1. A value that is not finite is left out.
  void Add(int64_t step, double value);

  // Returns the curves' mean with its interval, in at most 256 points.
  static std::vector<v1::CurvePoint> Band(std::vector<Curve> curves);

 private:
  struct Bucket {
    double sum = 0;
    int64_t count = 0;
    int64_t last_step = 0;

    void Merge(const Bucket& other);
  };

  void Widen();

  // The steps in a bucket. It is a power of two, so any two curves can be widened to match.
  int64_t width_ = 1;
  std::vector<Bucket> buckets_;
};

}  // namespace twinrun

#endif  // AUDIT_KINDS_SEEDS_CURVE_H_
