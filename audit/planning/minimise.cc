#include "audit/planning/minimise.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace twinrun {

Minimal Minimise(int count, int likely,
                 absl::FunctionRef<std::optional<bool>(const std::vector<int>&)> passes) {
  std::vector<int> kept(count);
  std::iota(kept.begin(), kept.end(), 0);
  std::vector<std::vector<int>> failed;
  std::vector<std::pair<int, int>> ranges = {{0, likely}, {likely, count}};
  Minimal result;
  while (!ranges.empty()) {
    const auto [first, end] = ranges.back();
    ranges.pop_back();
    if (first == end) continue;
    std::vector<int> rest = kept;
    std::erase_if(rest, [&](int item) { return item >= first && item < end; });
    const bool known = std::ranges::any_of(
        failed, [&](const std::vector<int>& set) { return std::ranges::includes(set, rest); });
    const std::optional<bool> passed = known ? false : passes(rest);
    if (passed == true) {
      kept = std::move(rest);
      continue;
    }
    if (passed == false) failed.push_back(std::move(rest));
    if (end - first == 1) {
      (passed ? result.needed : result.unsettled).push_back(first);
    } else {
      ranges.emplace_back(first, std::midpoint(first, end));
      ranges.emplace_back(std::midpoint(first, end), end);
    }
  }
  std::ranges::sort(result.needed);
  std::ranges::sort(result.unsettled);
  return result;
}

}  // namespace twinrun
