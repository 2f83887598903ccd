#include "audit/journals/taint.h"

namespace twinrun {
namespace {

// No report names more origins. Without a limit, each value would carry every earlier origin.
constexpr size_t kMaxOrigins = 32;

void Merge(std::set<int>& into, const std::set<int>& from) {
  for (const int origin : from) {
    if (into.size() < kMaxOrigins) into.insert(origin);
  }
}

std::string DigestOf(const v1::JournalValue* value) {
  return value == nullptr ? "" : value->digest();
}

}  // namespace

void Taint::Add(const Taint& other) {
  Merge(traced, other.traced);
  Merge(hinted, other.hinted);
}

void Taint::Hint(const Taint& other) {
  Merge(hinted, other.traced);
  Merge(hinted, other.hinted);
}

bool ValuePair::differs() const {
  if (sides[0] == nullptr || sides[1] == nullptr) return !either().digest().empty();
  return sides[0]->digest() != sides[1]->digest() || sides[0]->type() != sides[1]->type();
}

TaintTable::StorageKey TaintTable::Storage(const ValuePair& value) {
  return {value.sides[0] == nullptr, value.either().storage()};
}

const Taint* TaintTable::OfValue(const ValuePair& value) const {
  const std::string first = DigestOf(value.sides[0]);
  const std::string second = DigestOf(value.sides[1]);
  for (const std::array<std::string, 2>& key :
       {std::array{first, second}, std::array{first, std::string()},
        std::array{std::string(), second}}) {
    if (const auto found = values_.find(key); found != values_.end()) return &found->second;
  }
  return nullptr;
}

Taint TaintTable::OfStorage(const ValuePair& value) const {
  Taint taint;
  for (const bool second : {false, true}) {
    if (value.sides[second] == nullptr) continue;
    const auto found = storages_.find({second, value.sides[second]->storage()});
    if (found != storages_.end()) taint.Add(found->second);
  }
  return taint;
}

void TaintTable::Set(const ValuePair& value, const Taint& taint) {
  if (value.differs()) values_[{DigestOf(value.sides[0]), DigestOf(value.sides[1])}] = taint;
}

void TaintTable::SetStorage(const ValuePair& value, const Taint& taint) {
  if (value.either().storage() == 0) return;
  if (value.either().whole()) SetEqual(value);
  equal_.erase(Storage(value));
  storages_[Storage(value)].Add(taint);
}

void TaintTable::SetEqual(const ValuePair& value) {
  if (value.either().storage() == 0) return;
  equal_.insert(Storage(value));
  for (const bool second : {false, true}) {
    const v1::JournalValue* side = value.sides[second];
    if (side != nullptr && side->whole()) storages_.erase({second, side->storage()});
  }
}

}  // namespace twinrun
