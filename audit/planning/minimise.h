// Finds which of some items a result depends on, in few experiments.

#ifndef AUDIT_PLANNING_MINIMISE_H_
#define AUDIT_PLANNING_MINIMISE_H_

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"

namespace twinrun {

struct Minimal {
  // Places of items. With any one of these left out, the test failed.
  std::vector<int> needed;
  // The test gave no answer before these were settled.
  std::vector<int> unsettled;
};

// `passes` is given the places of the items to keep. It is known to pass with all `count` of them,
// and is taken to fail with any part of a set that it has failed with. The items from `likely` on
// are first left out together, and then halves are.
Minimal Minimise(int count, int likely,
                 absl::FunctionRef<std::optional<bool>(const std::vector<int>&)> passes);

}  // namespace twinrun

#endif  // AUDIT_PLANNING_MINIMISE_H_
