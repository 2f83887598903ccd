// Remembers which origins the differing values of two replays come from.

#ifndef AUDIT_JOURNALS_TAINT_H_
#define AUDIT_JOURNALS_TAINT_H_

#include <array>
#include <cstdint>
#include <set>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "twinrun/v1/journal.pb.h"

namespace twinrun {

// The origins that a value's difference comes from, as indexes into Flow::origins.
struct Taint {
  std::set<int> traced;
  std::set<int> hinted;

  void Add(const Taint& other);
  // Adds all the origins of `other` as hints only.
  void Hint(const Taint& other);
  bool explains() const { return !traced.empty(); }
};

// The same argument, variable or entry in both runs. One side is null if only the other has it.
struct ValuePair {
  std::array<const v1::JournalValue*, 2> sides;

  const v1::JournalValue& either() const { return *sides[sides[0] == nullptr]; }
  // Is false for a value that the probe did not read, which has no digest.
  bool differs() const;
};

// Maps values to their taints. A value is recognised by its digests, or else by its memory.
class TaintTable {
 public:
  // Returns null if these digests have not been seen.
  const Taint* OfValue(const ValuePair& value) const;
  // Returns the taint of all that has been written to the value's memory.
  Taint OfStorage(const ValuePair& value) const;

  // Record a taint under the digests of a value that differs, and under the memory of any value.
  void Set(const ValuePair& value, const Taint& taint);
  void SetStorage(const ValuePair& value, const Taint& taint);
  // Records that the value is equal in both runs.
  void SetEqual(const ValuePair& value);

  // Whether the value's memory was seen to be equal, and every operator since has been recorded.
  bool WasEqual(const ValuePair& value) const { return equal_.contains(Storage(value)); }
  void ForgetEqual() { equal_.clear(); }

 private:
  using StorageKey = std::pair<bool, uint64_t>;
  static StorageKey Storage(const ValuePair& value);

  // The key is both digests. A value that only one run made has an empty digest for the other.
  absl::flat_hash_map<std::array<std::string, 2>, Taint> values_;
  absl::flat_hash_map<StorageKey, Taint> storages_;
  absl::flat_hash_set<StorageKey> equal_;
};

}  // namespace twinrun

#endif  // AUDIT_JOURNALS_TAINT_H_
