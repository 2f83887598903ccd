#include "audit/journals/collectives.h"

#include <ranges>
#include <vector>

namespace twinrun {

void Collectives::Take(const std::string& name, int origin, const Taint& inputs) {
  names_[origin] = name;
  inputs_[name].Add(inputs);
}

std::set<int> Collectives::Expand(const std::set<int>& origins, std::set<int>& own,
                                  std::set<int>& hints) const {
  std::set<int> found;
  std::set<int> seen;
  for (std::vector<int> waiting(origins.begin(), origins.end()); !waiting.empty();) {
    const int origin = waiting.back();
    waiting.pop_back();
    if (!seen.insert(origin).second) continue;
    const auto name = names_.find(origin);
    if (name == names_.end()) {
      found.insert(origin);
      continue;
    }
    const Taint& inputs = inputs_.at(name->second);
    if (!inputs.explains()) own.insert(origin);
    waiting.insert(waiting.end(), inputs.traced.begin(), inputs.traced.end());
    hints.insert(inputs.hinted.begin(), inputs.hinted.end());
  }
  return found;
}

std::set<int> Collectives::Resolve(Taint& sink) const {
  std::set<int> own;
  std::set<int> ignored;
  sink.traced = Expand(sink.traced, own, sink.hinted);
  sink.hinted = Expand(sink.hinted, ignored, ignored);
  // An earlier collective that wrote the same memory may have done no harm.
  if (sink.traced.empty() && !own.empty()) sink.traced.insert(*own.rbegin());
  std::set<int> gone;
  for (const int origin : std::views::keys(names_)) {
    if (!sink.traced.contains(origin)) gone.insert(origin);
  }
  return gone;
}

}  // namespace twinrun
