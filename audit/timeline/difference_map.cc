#include "audit/timeline/difference_map.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "platform/text.h"

namespace twinrun {
namespace {

using trace::Component;

constexpr size_t kMostRows = 64;
constexpr int kDeepest = 16;
// After this many columns of one step each, the width doubles at every second column.
constexpr size_t kSingleSteps = 20;

std::string_view Parent(std::string_view name) { return name.substr(0, name.rfind('.')); }

std::string_view FirstParts(std::string_view name, int count) {
  size_t end = 0;
  while (count-- > 0 && end != std::string_view::npos) end = name.find('.', end + 1);
  return name.substr(0, end);
}

}  // namespace

std::optional<size_t> DifferenceMapper::RowOf(const trace::Slot& slot) {
  const bool aside = (slot.flags & (trace::kSlotClue | trace::kSlotOptional)) != 0;
  const bool at_fault = static_cast<int>(slot.component) == divergence_.component() &&
                        slot.name == divergence_.name();
  if (!at_fault && (aside || slot.component == Component::kRng)) return std::nullopt;
  std::pair<Part, std::string> key(Part::kSettings, "learning rate and settings");
  if (slot.component == Component::kRng) {
    key = {Part::kGenerators, "generator of " + slot.name};
  } else if (slot.component == Component::kInput) {
    key = {Part::kInputs, "inputs"};
  } else if (slot.component == Component::kLoss) {
    key = {Part::kLoss, "loss"};
  } else if (slot.component <= Component::kOptimizer) {
    // An optimizer's state is named after its parameter, with more parts.
    std::string_view tensor = slot.name;
    while (slot.component == Component::kOptimizer && !parameters_.contains(tensor) &&
           tensor != Parent(tensor)) {
      tensor = Parent(tensor);
    }
    // Optimizer state that belongs to no parameter goes in the row of settings.
    if (slot.component != Component::kOptimizer || parameters_.contains(tensor))
      key = {Part::kModule, std::string(Parent(tensor))};
  }
  const auto [found, is_new] = row_indexes_.try_emplace(key, rows_.size());
  if (is_new) rows_.push_back({key.first, key.second});
  return found->second;
}

void DifferenceMapper::Learn(const trace::Reader& reader, const trace::Record& record) {
  slots_version_ = reader.slots_version();
  row_of_slot_.clear();
  for (const trace::Entry& entry : record.entries) {
    const trace::Slot& slot = reader.slot(entry);
    if (slot.component != Component::kParameter) continue;
    parameters_.insert(slot.name);
    // Parameters get their rows first, so that the rows come in the model's order.
    RowOf(slot);
  }
}

DifferenceMapper::Count& DifferenceMapper::CountOf(size_t row) {
  rows_[row].counts.resize(columns_.size());
  return rows_[row].counts.back();
}

void DifferenceMapper::Add(int64_t step, const std::array<const trace::Reader*, 2>& readers,
                           const std::array<const trace::Record*, 2>& records) {
  const size_t doublings =
      columns_.size() <= kSingleSteps ? 0 : (columns_.size() - kSingleSteps + 1) / 2;
  if (columns_.empty() || step - columns_.back() >= int64_t{1} << doublings)
    columns_.push_back(step);
  last_step_ = step;
  if (slots_version_ != readers[0]->slots_version()) Learn(*readers[0], *records[0]);
  for (const trace::Entry& entry : records[0]->entries) {
    const auto [found, is_new] = row_of_slot_.try_emplace(entry.slot);
    if (is_new) found->second = RowOf(readers[0]->slot(entry));
    if (found->second) ++CountOf(*found->second).compared;
  }
  diff_.Compare(readers, records);
  const bool one_level =
      ((readers[0]->stream().flags ^ readers[1]->stream().flags) & trace::kStreamLight) == 0;
  for (const auto* pairs : {&diff_.different(), &diff_.clues(), &diff_.generators()}) {
    for (const EntryPair& pair : *pairs) {
      const bool in_first = pair.entries[0] != nullptr;
      const std::optional<size_t> row =
          in_first ? row_of_slot_[pair.entries[0]->slot] : RowOf(pair.slot());
      if (!row ||
          (pairs == &diff_.generators() && pair.entries[0]->value == pair.entries[1]->value))
        continue;
      // A value that only the run at the higher level records has not been compared.
      const bool counts = pair.in_both() || one_level;
      CountOf(*row).compared += int{counts} - int{in_first};
      CountOf(*row).differing += int{counts};
    }
  }
}

std::vector<DifferenceMapper::Row> DifferenceMapper::Grouped(int depth) const {
  std::vector<Row> groups;
  std::map<std::pair<Part, std::string_view>, size_t> group_indexes;
  for (const Row& row : rows_) {
    const std::string_view name =
        row.part == Part::kModule ? FirstParts(row.name, depth) : row.name;
    const auto [found, is_new] = group_indexes.try_emplace({row.part, name}, groups.size());
    if (is_new)
      groups.push_back({row.part, std::string(name), std::vector<Count>(columns_.size())});
    for (size_t i = 0; i < row.counts.size(); ++i) {
      groups[found->second].counts[i].compared += row.counts[i].compared;
      groups[found->second].counts[i].differing += row.counts[i].differing;
    }
  }
  return groups;
}

v1::DifferenceMap DifferenceMapper::Take() const {
  std::vector<Row> rows = Grouped(kDeepest);
  for (int depth = kDeepest - 1; depth > 0 && rows.size() > kMostRows; --depth)
    rows = Grouped(depth);
  v1::DifferenceMap map;
  if (rows.size() > kMostRows) {
    map.set_more_rows(static_cast<int>(rows.size() - kMostRows));
    std::ranges::stable_sort(rows, {}, [](const Row& row) {
      return std::ranges::find_if(row.counts, &Count::differing) - row.counts.begin();
    });
    rows.resize(kMostRows);
  }
  std::ranges::stable_sort(rows, {}, &Row::part);
  map.mutable_columns()->Assign(columns_.begin(), columns_.end());
  map.set_last_step(last_step_);
  for (const Row& row : rows) {
    v1::DifferenceRow& added = *map.add_rows();
    added.set_name(ValidUtf8(row.name));
    for (const Count& count : row.counts) {
      added.add_compared(count.compared);
      added.add_differing(count.differing);
    }
  }
  return map;
}

}  // namespace twinrun
