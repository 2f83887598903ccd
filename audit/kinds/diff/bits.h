// Compares two runs bit for bit, whatever their tensors are named.

#ifndef AUDIT_KINDS_DIFF_BITS_H_
#define AUDIT_KINDS_DIFF_BITS_H_

#include <cstdint>
#include <optional>

#include "audit/compare/results.h"
#include "audit/kinds/diff/values/sketches.h"

namespace twinrun::diff {

struct BitComparison {
  // The first difference in training, evaluation or saved tensors.
  std::optional<v1::Divergence> divergence;
  int64_t steps = 0;
  int64_t calls = 0;
};

// Inputs are left out, and so is state that no step changes, since both count only by their effect.
// Of runs that were stopped, only what both did is compared.
BitComparison CompareBitsOfSides(const Both<RunResults>& runs, bool with_results);

}  // namespace twinrun::diff

#endif  // AUDIT_KINDS_DIFF_BITS_H_
