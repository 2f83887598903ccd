// Finds which of some items a result depends on, in few experiments.

#ifndef AUDIT_PLANNING_MINIMISE_H_
#define AUDIT_PLANNING_MINIMISE_H_

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"

namespace twinrun {

struct Minimal {
  // The indexes of the needed items: with any one of them left out, the test failed.
  std::vector<int> needed;
  // The indexes of the items for which the test gave no answer.
  std::vector<int> unsettled;
};

// `passes` is given the indexes of the items to keep. It must pass with all `count` of them, and is
// assumed to fail with any subset of a set that failed. The items from `likely` on are left out
// together first. A range that cannot be left out is then split in half.
Minimal Minimise(int count, int likely,
                 absl::FunctionRef<std::optional<bool>(const std::vector<int>&)> passes);

}  // namespace twinrun

#endif  // AUDIT_PLANNING_MINIMISE_H_
