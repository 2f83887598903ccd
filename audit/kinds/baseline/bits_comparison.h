// Compares a run's digests with a baseline's.

#ifndef AUDIT_KINDS_BASELINE_BITS_COMPARISON_H_
#define AUDIT_KINDS_BASELINE_BITS_COMPARISON_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "twinrun/v1/baseline.pb.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

struct BitsComparison {
  int64_t steps_compared = 0;
  // Its `runs` are left for the caller to fill in.
  std::optional<v1::Divergence> divergence;
  std::vector<std::string> warnings;
};

// If the run did not end as it should, only the steps that it took are compared.
BitsComparison CompareBits(const v1::BaselineEntry& baseline, const v1::BaselineEntry& run,
                           bool run_is_sound);

}  // namespace twinrun

#endif  // AUDIT_KINDS_BASELINE_BITS_COMPARISON_H_
