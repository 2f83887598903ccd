#include "audit/journals/alignment.h"

#include <algorithm>

namespace twinrun {
namespace {

constexpr int kMaxEdits = 1000;

// Myers's diff. Returns the matched indexes, last first, or none if there are too many edits.
std::vector<Aligned> Matches(std::span<const int> a, std::span<const int> b) {
  const int n = static_cast<int>(a.size());
  const int m = static_cast<int>(b.size());
  // With d edits, how far into `a` the path on diagonal k gets is furthest[d][k + d].
  std::vector<std::vector<int>> furthest;
  const auto from_above = [&](int d, int k) {
    return k == -d || (k != d && furthest[d - 1][k + d - 2] < furthest[d - 1][k + d]);
  };
  const auto start = [&](int d, int k) {
    if (d == 0) return 0;
    return from_above(d, k) ? furthest[d - 1][k + d] : furthest[d - 1][k + d - 2] + 1;
  };
  for (int d = 0; d <= kMaxEdits; ++d) {
    furthest.emplace_back(2 * d + 1);
    for (int k = -d; k <= d; k += 2) {
      int x = start(d, k);
      while (x < n && x - k < m && a[x] == b[x - k]) ++x;
      furthest[d][k + d] = x;
      if (x < n || x - k < m) continue;
      std::vector<Aligned> matches;
      for (; d >= 0; --d) {
        for (x = furthest[d][k + d] - 1; x >= start(d, k); --x) matches.push_back({x, x - k});
        if (d > 0) k += from_above(d, k) ? 1 : -1;
      }
      return matches;
    }
  }
  return {};
}

}  // namespace

std::vector<Aligned> Align(std::span<const int> first, std::span<const int> second) {
  const Aligned sizes = {static_cast<int>(first.size()), static_cast<int>(second.size())};
  std::vector<Aligned> matches = Matches(first, second);
  std::ranges::reverse(matches);
  if (matches.empty()) {
    const int head = std::ranges::mismatch(first, second).in1 - first.begin();
    const auto ends = std::ranges::mismatch(first.rbegin(), first.rend() - head, second.rbegin(),
                                            second.rend() - head);
    const int tail = ends.in1 - first.rbegin();
    for (int i = 0; i < head; ++i) matches.push_back({i, i});
    for (int i = tail; i > 0; --i) matches.push_back({sizes[0] - i, sizes[1] - i});
  }
  matches.push_back(sizes);
  std::vector<Aligned> all;
  Aligned next = {0, 0};
  for (const Aligned& match : matches) {
    while (next[0] < match[0]) all.push_back({next[0]++, -1});
    while (next[1] < match[1]) all.push_back({-1, next[1]++});
    all.push_back({next[0]++, next[1]++});
  }
  all.pop_back();
  return all;
}

}  // namespace twinrun
