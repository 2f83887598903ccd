// Compares two sides' tensors of one kind, whatever their names, order or grouping.

#ifndef AUDIT_KINDS_DIFF_VALUES_TENSOR_SETS_H_
#define AUDIT_KINDS_DIFF_VALUES_TENSOR_SETS_H_

#include <string>
#include <vector>

#include "audit/kinds/diff/values/sketches.h"

namespace twinrun::diff {

struct NamedSketch {
  std::string name;
  Sketch sketch;
};

struct SetComparison {
  // The tensor, or the pool of regrouped ones, that is nearest to or furthest beyond its band.
  std::string name;
  double error = 0;
  double allowed = 1;
  // The side whose tensors alone have no counterpart, or -1.
  int only_side = -1;
  // Each side's tensors together, and how far apart those are.
  Both<Sketch> totals = {};
  double total_error = 0;

  bool differs() const { return error > allowed; }
};

// Tensors are paired by their values. Those that are left over are compared as one pool. Zeros and
// exact copies are left out.
SetComparison CompareTensorSets(Both<std::vector<NamedSketch>> sides, const Band& band,
                                bool are_weights);

}  // namespace twinrun::diff

#endif  // AUDIT_KINDS_DIFF_VALUES_TENSOR_SETS_H_
