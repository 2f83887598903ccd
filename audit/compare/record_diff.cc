#include "audit/compare/record_diff.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "audit/compare/trace_scan.h"

namespace twinrun {

inline const RecordDiff::SlotFacts& RecordDiff::Facts(int side, const trace::Entry& entry) {
  std::vector<SlotFacts>& all = facts_[side];
  if (entry.slot >= all.size()) all.resize(entry.slot + 1);
  SlotFacts& facts = all[entry.slot];
  if (facts.version != readers_[side]->slots_version()) {
    facts.version = readers_[side]->slots_version();
    Learn(readers_[side]->slot(entry), facts);
  }
  return facts;
}

void RecordDiff::Learn(const trace::Slot& slot, SlotFacts& facts) {
  const std::string prefix = {static_cast<char>(slot.component), static_cast<char>(slot.flags)};
  facts.key = keys_.try_emplace(prefix + slot.name, keys_.size()).first->second;
  facts.is_generator = slot.component == trace::Component::kRng;
  facts.type_hash = absl::HashOf(slot.dtype, slot.shape);
  compared_.resize(keys_.size());
}

void RecordDiff::Compare(const std::array<const trace::Reader*, 2>& readers,
                         const std::array<const trace::Record*, 2>& records) {
  readers_ = readers;
  different_.clear();
  clues_.clear();
  generators_.clear();
  const std::vector<trace::Entry>& first = records[0]->entries;
  const std::vector<trace::Entry>& second = records[1]->entries;
  // Twins nearly always list the same entries in the same order.
  size_t i = 0;
  for (; i < std::min(first.size(), second.size()); ++i) {
    const SlotFacts& a = Facts(0, first[i]);
    const SlotFacts& b = Facts(1, second[i]);
    if (a.key != b.key) break;
    if (a.is_generator || a.type_hash != b.type_hash || first[i].value != second[i].value) {
      Visit(&first[i], &second[i]);
    }
    compared_[a.key] = 1;
  }
  if (i < std::max(first.size(), second.size())) CompareUnaligned(records, i);
}

void RecordDiff::CompareUnaligned(const std::array<const trace::Record*, 2>& records, size_t from) {
  const std::vector<trace::Entry>& second = records[1]->entries;
  // Each key has a list of indexes, since two entries of a record can share a name.
  absl::flat_hash_map<uint32_t, std::vector<size_t>> indexes;
  for (size_t i = second.size(); i-- > from;) indexes[Facts(1, second[i]).key].push_back(i);
  std::vector<bool> matched(second.size());
  for (size_t i = from; i < records[0]->entries.size(); ++i) {
    const trace::Entry& entry = records[0]->entries[i];
    std::vector<size_t>& left = indexes[Facts(0, entry).key];
    Visit(&entry, left.empty() ? nullptr : &second[left.back()]);
    if (left.empty()) continue;
    matched[left.back()] = true;
    left.pop_back();
  }
  for (size_t i = from; i < second.size(); ++i) {
    if (!matched[i]) Visit(nullptr, &second[i]);
  }
}

void RecordDiff::Visit(const trace::Entry* first, const trace::Entry* second) {
  const SlotFacts& facts = first != nullptr ? Facts(0, *first) : Facts(1, *second);
  const EntryPair pair = {.key = facts.key,
                          .slots = {first != nullptr ? &readers_[0]->slot(*first) : nullptr,
                                    second != nullptr ? &readers_[1]->slot(*second) : nullptr},
                          .entries = {first, second}};
  if (IsMetric(pair.slot())) return;
  auto& unequal = (pair.slot().flags & trace::kSlotClue) != 0 ? clues_ : different_;
  if (first == nullptr || second == nullptr) {
    if (!facts.is_generator && (pair.slot().flags & trace::kSlotOptional) == 0) {
      unequal.push_back(pair);
    }
    return;
  }
  compared_[pair.key] = 1;
  if (facts.is_generator) {
    generators_.push_back(pair);
  } else if (first->value != second->value || *pair.slots[0] != *pair.slots[1]) {
    unequal.push_back(pair);
  }
}

std::array<int, trace::kLastComponent + 1> RecordDiff::CountNames(
    std::optional<uint32_t> left_out) const {
  std::array<int, trace::kLastComponent + 1> counts = {};
  absl::flat_hash_set<std::string> seen;
  for (const auto& [identity, key] : keys_) {
    const bool aside = (identity[1] & (trace::kSlotClue | trace::kSlotAuxiliary)) != 0 ||
                       left_out == static_cast<uint8_t>(identity[1]);
    if (compared_[key] != 0 && !aside && seen.insert(identity[0] + identity.substr(2)).second) {
      ++counts[identity[0]];
    }
  }
  return counts;
}

}  // namespace twinrun
