#include "audit/journals/event_values.h"

#include <array>
#include <map>
#include <string_view>

namespace twinrun {
namespace {

using v1::JournalValue;
using Values = google::protobuf::RepeatedPtrField<JournalValue>;

// Pairs the values that share a name, in order. A list is null if its run lacks the event.
std::vector<ValuePair> PairValues(const std::array<const Values*, 2>& lists) {
  std::vector<ValuePair> pairs;
  std::multimap<std::string_view, const JournalValue*> others;
  if (lists[1] != nullptr) {
    for (const JournalValue& value : *lists[1]) others.emplace(value.name(), &value);
  }
  for (int i = 0; lists[0] != nullptr && i < lists[0]->size(); ++i) {
    const JournalValue& value = (*lists[0])[i];
    const auto other = others.lower_bound(value.name());
    const bool found = other != others.end() && other->first == value.name();
    pairs.push_back({{&value, found ? other->second : nullptr}});
    if (found) others.erase(other);
  }
  for (const auto& [name, value] : others) pairs.push_back({{nullptr, value}});
  return pairs;
}

}  // namespace

std::vector<ValuePair> Inputs(const EventPair& pair) {
  const auto [a, b] = pair.events;
  return PairValues({a == nullptr ? nullptr : &a->inputs(), b == nullptr ? nullptr : &b->inputs()});
}

std::vector<ValuePair> Outputs(const EventPair& pair) {
  const auto [a, b] = pair.events;
  return PairValues(
      {a == nullptr ? nullptr : &a->outputs(), b == nullptr ? nullptr : &b->outputs()});
}

}  // namespace twinrun
