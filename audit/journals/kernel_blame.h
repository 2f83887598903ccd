// Finds the kernel at fault in one call of a graph that torch.compile made.

#ifndef AUDIT_JOURNALS_KERNEL_BLAME_H_
#define AUDIT_JOURNALS_KERNEL_BLAME_H_

#include <algorithm>

#include "audit/journals/event_values.h"

namespace twinrun {

// A kernel may fill only a part of a buffer, whose rest then differs to no effect. So the blame
// goes to the last kernel that made a difference out of equal inputs before any kernel read one.
class KernelBlame {
 public:
  // Takes the graph's kernels in order. The pair must outlast this object.
  void Take(const EventPair& kernel) {
    if (is_settled_) return;
    if (std::ranges::any_of(Inputs(kernel), &ValuePair::differs)) {
      is_settled_ = true;
    } else if (std::ranges::any_of(Outputs(kernel), &ValuePair::differs)) {
      kernel_ = &kernel;
    }
  }

  // Null if the difference came from something that the graph calls and that is no kernel.
  const EventPair* kernel() const { return kernel_; }

 private:
  const EventPair* kernel_ = nullptr;
  bool is_settled_ = false;
};

}  // namespace twinrun

#endif  // AUDIT_JOURNALS_KERNEL_BLAME_H_
