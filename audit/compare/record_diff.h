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
  // Numbers that combination of component, flags and name within one RecordDiff, from 0.
  uint32_t key;
  // One side is null if only the other record has the entry.
  std::array<const trace::Slot*, 2> slots;
  std::array<const trace::Entry*, 2> entries;

  const trace::Slot& slot() const { return *slots[slots[0] == nullptr]; }
  bool in_both() const { return slots[0] != nullptr && slots[1] != nullptr; }
};

// Caches facts about slots, so one instance must always be given the same two readers.
class RecordDiff {
 public:
  // Compares the latest record of each reader.
  void Compare(const std::array<const trace::Reader*, 2>& readers,
               const std::array<const trace::Record*, 2>& records);

  // The entries that differ in dtype, shape or value, or that are required and one side lacks, in
  // the order of the first record. Generators are left out.
  const std::vector<EntryPair>& different() const { return different_; }
  // The same for entries with trace::kSlotClue, which different() leaves out.
  const std::vector<EntryPair>& clues() const { return clues_; }
  // The generators that both records have, equal or not.
  const std::vector<EntryPair>& generators() const { return generators_; }

  // Counts the distinct names compared so far, indexed by component. Slots whose flags equal
  // `left_out` are not counted.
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
  // The map's key is the component's byte, the flags' byte and the name.
  absl::flat_hash_map<std::string, uint32_t> keys_;
  std::vector<uint8_t> compared_;
  std::vector<EntryPair> different_;
  std::vector<EntryPair> clues_;
  std::vector<EntryPair> generators_;
};

}  // namespace twinrun

#endif  // AUDIT_COMPARE_RECORD_DIFF_H_
