// Remembers which origins the differing values of two replays come from.

#ifndef AUDIT_CAUSES_TAINT_H_
#define AUDIT_CAUSES_TAINT_H_

#include <array>
#include <cstdint>
#include <set>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "twinrun/v1/journal.pb.h"

namespace twinrun {

// Origins, by their places in a list.
struct Taint {
  std::set<int> traced;
  std::set<int> hinted;

  void Add(const Taint& other);
  // Adds all of the other's as mere hints.
  void Hint(const Taint& other);
  bool explains() const { return !traced.empty(); }
};

// The same argument, variable or entry in both runs. One side is null if only the other has it.
struct ValuePair {
  std::array<const v1::JournalValue*, 2> sides;

  const v1::JournalValue& either() const { return *sides[sides[0] == nullptr]; }
  // Never for a value that was not read.
  bool differs() const;
};

// A value is known again by its digests, or else by the memory that it lies in.
class TaintTable {
 public:
  // Null if these very values have not been seen.
  const Taint* OfValue(const ValuePair& value) const;
  // What has been written to its memory.
  Taint OfStorage(const ValuePair& value) const;

  // For a value that differs, and one that was written without being read.
  void Set(const ValuePair& value, const Taint& taint);
  void SetStorage(const ValuePair& value, const Taint& taint);
  // For one that is equal in both runs.
  void SetEqual(const ValuePair& value);

  // Whether its memory has been seen equal, with every operator recorded since.
  bool WasEqual(const ValuePair& value) const { return equal_.contains(Storage(value)); }
  void ForgetEqual() { equal_.clear(); }

 private:
  using StorageKey = std::pair<bool, uint64_t>;
  static StorageKey Storage(const ValuePair& value);

  // By both digests. A value that only one run made has an empty one for the other.
  absl::flat_hash_map<std::array<std::string, 2>, Taint> values_;
  absl::flat_hash_map<StorageKey, Taint> storages_;
  absl::flat_hash_set<StorageKey> equal_;
};

}  // namespace twinrun

#endif  // AUDIT_CAUSES_TAINT_H_
