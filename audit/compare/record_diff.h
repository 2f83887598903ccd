// Finds the entries in which two records differ, whatever order the entries come in.

#ifndef AUDIT_COMPARE_RECORD_DIFF_H_
#define AUDIT_COMPARE_RECORD_DIFF_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "recorder/trace/trace_reader.h"

namespace twinrun {

// Two entries with the same component, flags and name. Pointers last until a reader moves on.
struct EntryPair {
  // Stands for that identity in this diff. Keys count from 0.
  uint32_t key;
  // One side is null if only the other record has the entry.
  std::array<const trace::Slot*, 2> slots;
  std::array<const trace::Entry*, 2> entries;

  const trace::Slot& slot() const { return *slots[slots[0] == nullptr]; }
  bool in_both() const { return slots[0] != nullptr && slots[1] != nullptr; }
};

// Serves one pair of readers for their whole length.
class RecordDiff {
 public:
  // Compares the latest record of each reader.
  void Compare(const std::array<const trace::Reader*, 2>& readers,
               const std::array<const trace::Record*, 2>& records);

  // Those that differ in dtype, shape or value, or that one side lacks and that are not optional.
  // In the order of the first record. Generators are left out.
  const std::vector<EntryPair>& different() const { return different_; }
  // The same for clues, which are not among those.
  const std::vector<EntryPair>& clues() const { return clues_; }
  // The generators that both records have, equal or not.
  const std::vector<EntryPair>& generators() const { return generators_; }

  // How many distinct names have been compared for each component, by its number. Those whose slots
  // have just the `left_out` flags are not counted.
  std::array<int, trace::kLastComponent + 1> CountNames(
      std::optional<uint32_t> left_out = std::nullopt) const;

 private:
  struct SlotFacts {
    // The reader's slots_version when these were worked out.
    uint64_t version = 0;
    uint32_t key = 0;
    bool is_generator = false;
    size_t type_hash = 0;
  };

  const SlotFacts& Facts(int side, const trace::Entry& entry);
  void Learn(const trace::Slot& slot, SlotFacts& facts);
  void Visit(const trace::Entry* first, const trace::Entry* second);
  void CompareUnaligned(const std::array<const trace::Record*, 2>& records, size_t from);

  std::array<const trace::Reader*, 2> readers_ = {};
  std::array<std::vector<SlotFacts>, 2> facts_;
  // From the component's byte, the flags' byte and the name.
  absl::flat_hash_map<std::string, uint32_t> keys_;
  std::vector<uint8_t> compared_;
  std::vector<EntryPair> different_;
  std::vector<EntryPair> clues_;
  std::vector<EntryPair> generators_;
};

}  // namespace twinrun

#endif  // AUDIT_COMPARE_RECORD_DIFF_H_
