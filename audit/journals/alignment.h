// Lines up two lists that are mostly alike, as diff does.

#ifndef AUDIT_JOURNALS_ALIGNMENT_H_
#define AUDIT_JOURNALS_ALIGNMENT_H_

#include <array>
#include <span>
#include <vector>

namespace twinrun {

// An item's index in each list, or -1 for the list that lacks it.
using Aligned = std::array<int, 2>;

// Returns each item of both lists once, in order, with as few unmatched as possible. If over a
// thousand would be unmatched, only the lists' common prefix and suffix are matched.
std::vector<Aligned> Align(std::span<const int> first, std::span<const int> second);

}  // namespace twinrun

#endif  // AUDIT_JOURNALS_ALIGNMENT_H_
