// Lines up two lists that are mostly alike, as diff does.

#ifndef AUDIT_CAUSES_ALIGNMENT_H_
#define AUDIT_CAUSES_ALIGNMENT_H_

#include <array>
#include <span>
#include <vector>

namespace twinrun {

// A place in each list, or -1 in the one that lacks the item.
using Aligned = std::array<int, 2>;

// Holds each item of both lists once, in order, with as few unmatched as can be. If that would be
// over a thousand, only the lists' common start and end are matched.
std::vector<Aligned> Align(std::span<const int> first, std::span<const int> second);

}  // namespace twinrun

#endif  // AUDIT_CAUSES_ALIGNMENT_H_
