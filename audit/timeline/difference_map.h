// Counts, module by module and step by step, the values in which two traces differ.

#ifndef AUDIT_TIMELINE_DIFFERENCE_MAP_H_
#define AUDIT_TIMELINE_DIFFERENCE_MAP_H_

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "audit/compare/record_diff.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

class DifferenceMapper {
 public:
  explicit DifferenceMapper(v1::Divergence divergence) : divergence_(std::move(divergence)) {}

  // Takes the latest record of each reader. Steps must rise by one.
  void Add(int64_t step, const std::array<const trace::Reader*, 2>& readers,
           const std::array<const trace::Record*, 2>& records);
  v1::DifferenceMap Take() const;

 private:
  struct Count {
    int64_t compared = 0;
    int64_t differing = 0;
  };
  // The parts of a step, in their order.
  enum class Part { kGenerators, kInputs, kModule, kLoss, kSettings };
  struct Row {
    Part part;
    std::string name;
    std::vector<Count> counts = {};
  };

  void Learn(const trace::Reader& reader, const trace::Record& record);
  // Returns the index of the slot's row, or nothing for a value that no verdict depends on.
  std::optional<size_t> RowOf(const trace::Slot& slot);
  Count& CountOf(size_t row);
  // Returns the rows, merging modules whose names share their first `depth` parts.
  std::vector<Row> Grouped(int depth) const;

  v1::Divergence divergence_;
  RecordDiff diff_;
  std::vector<int64_t> columns_;
  int64_t last_step_ = 0;
  std::vector<Row> rows_;
  std::set<std::string, std::less<>> parameters_;
  absl::flat_hash_map<std::pair<Part, std::string>, size_t> row_indexes_;
  // Caches the row of each of the first reader's slots, until that reader's slots_version changes.
  uint64_t slots_version_ = 0;
  absl::flat_hash_map<uint32_t, std::optional<size_t>> row_of_slot_;
};

}  // namespace twinrun

#endif  // AUDIT_TIMELINE_DIFFERENCE_MAP_H_
