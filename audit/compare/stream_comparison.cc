#include "audit/compare/stream_comparison.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using trace::Component;
using trace::RecordKind;

constexpr int kLastOrder = 100;

// Returns a lower number for what comes earlier in a step. After the update, the optimizer's state
// comes before the parameters, since it determines them.
int CausalOrder(const trace::Slot& slot) {
  static constexpr Component kCarried[] = {Component::kParameter,    Component::kBuffer,
                                           Component::kOptimizer,    Component::kScaler,
                                           Component::kLearningRate, Component::kScheduler};
  static constexpr Component kInStep[] = {Component::kInput,     Component::kLoss,
                                          Component::kGradient,  Component::kOptimizer,
                                          Component::kParameter, Component::kBuffer};
  if ((slot.flags & trace::kSlotCarried) != 0) {
    return std::ranges::find(kCarried, slot.component) - std::begin(kCarried);
  }
  const int bystander = (slot.flags & trace::kSlotOptional) != 0 ? 20 : 0;
  // A rank's own gradient comes before the average.
  const int clue = (slot.flags & trace::kSlotClue) != 0 ? 1 : 0;
  return kOrderOfInputs + bystander +
         2 * (std::ranges::find(kInStep, slot.component) - std::begin(kInStep)) - clue;
}

std::string Detail(const EntryPair& pair) {
  if (!pair.in_both()) {
    return absl::StrCat("only the ", pair.slots[0] != nullptr ? "first" : "second", " run has it");
  }
  if (*pair.slots[0] != *pair.slots[1]) {
    return absl::StrCat(DescribeType(*pair.slots[0]), " against ", DescribeType(*pair.slots[1]));
  }
  const auto first = trace::ScalarValue(*pair.slots[0], *pair.entries[0]);
  const auto second = trace::ScalarValue(*pair.slots[1], *pair.entries[1]);
  if (!first || !second) return "";
  // Uses the fewest digits that tell the two values apart.
  for (int digits = 6; digits <= 17; ++digits) {
    const std::string a = absl::StrFormat("%.*g", digits, *first);
    const std::string b = absl::StrFormat("%.*g", digits, *second);
    if (a != b) return absl::StrCat(a, " against ", b);
  }
  return "two different NaNs";
}

v1::Divergence Describe(const EntryPair& pair, int64_t step) {
  v1::Divergence divergence;
  divergence.set_step(step);
  divergence.set_component(static_cast<v1::Component>(pair.slot().component));
  divergence.set_name(ValidUtf8(pair.slot().name));
  divergence.set_detail(Detail(pair));
  divergence.set_differing(1);
  return divergence;
}

}  // namespace

StreamComparison::StreamComparison(const std::string& first, const std::string& second,
                                   int64_t gap_steps, int rules)
    : scans_{TraceScan(first), TraceScan(second)}, gap_steps_(gap_steps), rules_(rules) {}

void StreamComparison::Resume(int64_t resumed_from, const StreamComparison& killed) {
  for (const auto& [key, bystander] : killed.bystanders_)
    unrepeatable_.insert(bystander.divergence.name());
  resumed_from_ = steps_ = resumed_from;
  for (const int side : {0, 1}) {
    for (int64_t step = side == 0 ? resumed_from : 0; step >= 0 && scans_[side].Peek() != nullptr;
         --step) {
      if (scans_[side].Peek()->kind == RecordKind::kStep) scans_[side].Pop();
    }
  }
}

void StreamComparison::Advance() {
  while (!divergence_ || steps_ - divergence_->step() < gap_steps_) {
    const std::array records = {scans_[0].Peek(), scans_[1].Peek()};
    if (!IsStepRecord(records[0]) || !IsStepRecord(records[1])) return;
    steps_ = records[0]->step;
    if (!divergence_ && (steps_ <= 1 || steps_ > skip_to_)) {
      CompareRecords(records);
      NoteUnseenSteps();
    }
    FollowLoss(records);
    for (TraceScan& scan : scans_) scan.Pop();
  }
}

void StreamComparison::Finish(bool both_runs_sound) {
  ends_count_ = both_runs_sound;
  Advance();
  const std::array records = {scans_[0].Peek(), scans_[1].Peek()};
  if (divergence_ || !both_runs_sound || records[0] == nullptr || records[1] == nullptr) return;
  if (records[0]->kind == records[1]->kind) {
    CompareRecords(records);
    closings_compared_ = records[0]->kind == RecordKind::kClosing;
    if (divergence_ && divergence_->step() == steps_) {
      divergence_->set_after_last_step(true);
      divergence_order_ = kLastOrder;
      NoteUnseenSteps();
    }
    return;
  }
  const std::array ends = {&scans_[0].Finish(), &scans_[1].Finish()};
  const std::array steps = {ends[0]->steps, ends[1]->steps + resumed_from_.value_or(0)};
  // Fewer steps are no difference if twinrun stopped the shorter run.
  if (ends[steps[1] < steps[0]]->end != trace::EndReason::kFinished) return;
  divergence_.emplace().set_step(steps_ + 1);
  divergence_->set_component(v1::STEP_COUNT);
  const auto count = [&](int side) {
    return absl::StrCat(ends[side]->end == trace::EndReason::kFinished ? "" : "at least ",
                        Counted(steps[side], "step"));
  };
  divergence_->set_detail(absl::StrCat(count(0), " against ", count(1)));
  NoteUnseenSteps();
}

bool StreamComparison::FellShortOf(const TraceSummary& first, const TraceSummary& second) const {
  if (divergence_) return false;
  const std::array steps = {first.steps, second.steps + resumed_from_.value_or(0)};
  if (steps_ < std::min(steps[0], steps[1])) return true;
  if (!ends_count_ || !first.closing || !second.closing) return false;
  return steps[0] == steps[1]
             ? !closings_compared_
             : (steps[0] < steps[1] ? first : second).end == trace::EndReason::kFinished;
}

bool StreamComparison::IsLight(int side) const {
  return (scans_[side].reader().stream().flags & trace::kStreamLight) != 0;
}

// Whether only the full side of a light and a full trace has the entry, as is to be expected.
bool StreamComparison::IsLeftOut(const EntryPair& pair, const trace::Record& record) const {
  return record.kind == RecordKind::kStep && !trace::IsFullStep(steps_) &&
         IsLight(0) != IsLight(1) && pair.slots[IsLight(1)] == nullptr;
}

void StreamComparison::NoteUnseenSteps() {
  if (!divergence_ || !(IsLight(0) || IsLight(1))) return;
  const int64_t next = divergence_->step() + (divergence_->after_last_step() ? 1 : 0);
  int64_t earliest = next;
  while (!trace::IsFullStep(earliest - 1)) --earliest;
  earliest = std::max({earliest, state_matched_at_ + 1, next > 1 ? skip_to_ + 1 : 0});
  if (earliest < next) divergence_->set_earliest_step(earliest);
}

// A checkpoint during gradient accumulation leaves the restart only the step's last passes.
bool StreamComparison::ResumesInsideStep(const std::array<const trace::Record*, 2>& records) const {
  if (resumed_from_ != steps_ - 1) return false;
  const auto passes = [&](int side) {
    return std::ranges::count_if(records[side]->entries, [&](const trace::Entry& entry) {
      return IsStepLoss(scans_[side].reader().slot(entry));
    });
  };
  return passes(1) < passes(0);
}

// A part of a batch, such as a timer, may differ while the rest of it and all that follows match.
bool StreamComparison::OnlyUnreadInputsDiffer(const trace::Record& record) {
  const std::vector<EntryPair>& different = diff_.different();
  const auto is_input = [](const EntryPair& pair) {
    return pair.slot().component == Component::kInput && pair.in_both();
  };
  if (rules_ < kRulesWithResults || std::ranges::none_of(different, is_input)) return false;
  const auto is_harmless = [&](const EntryPair& pair) {
    return is_input(pair) || IsLeftOut(pair, record) ||
           IsIdleBystander(pair, record.kind == RecordKind::kStep ? steps_ : -1);
  };
  const auto inputs = std::ranges::count_if(record.entries, [&](const trace::Entry& entry) {
    return scans_[0].reader().slot(entry).component == Component::kInput;
  });
  if (inputs == std::ranges::count_if(different, is_input) ||
      !std::ranges::all_of(different, is_harmless))
    return false;
  for (const EntryPair& pair : different) {
    if (is_input(pair)) unread_inputs_.insert(pair.key);
  }
  return true;
}

void StreamComparison::CompareRecords(const std::array<const trace::Record*, 2>& records) {
  diff_.Compare({&scans_[0].reader(), &scans_[1].reader()}, records);
  const bool is_step = records[0]->kind == RecordKind::kStep;
  const bool inside = is_step && ResumesInsideStep(records);
  FollowGenerators(steps_);
  if (OnlyUnreadInputsDiffer(*records[0])) return;

  const EntryPair* first = nullptr;
  int differing = 0;
  const auto consider = [&](const EntryPair& pair) {
    const trace::Slot& slot = pair.slot();
    const bool follows_passes =
        slot.component == Component::kInput || slot.component == Component::kLoss ||
        (slot.component == Component::kBuffer && (slot.flags & trace::kSlotCarried) != 0);
    if (IsLeftOut(pair, *records[0]) || (inside && follows_passes) ||
        IsIdleBystander(pair, is_step ? steps_ : -1))
      return;
    const int order = unread_inputs_.contains(pair.key) ? kLastOrder - 1 : CausalOrder(slot);
    if (first != nullptr && order > divergence_order_) return;
    if (first == nullptr || order < divergence_order_) differing = 0;
    // Gradients are computed last layer first, so the last that differs is nearest the cause.
    const bool nearer =
        slot.component == Component::kGradient && (slot.flags & trace::kSlotClue) == 0;
    if (++differing == 1 || nearer) first = &pair;
    divergence_order_ = order;
  };
  std::ranges::for_each(diff_.different(), consider);
  if (first == nullptr) {
    // A record has the whole state at some steps besides the light level's own.
    const auto is_left_out = [&](const EntryPair& pair) { return IsLeftOut(pair, *records[0]); };
    if (is_step && IsLight(0) != IsLight(1) && std::ranges::none_of(diff_.different(), is_left_out))
      state_matched_at_ = steps_;
    return;
  }
  std::ranges::for_each(diff_.clues(), consider);

  if (const auto known = bystanders_.find(first->key); known != bystanders_.end()) {
    divergence_ = known->second.divergence;
  } else {
    divergence_ = Describe(*first, steps_);
  }
  divergence_->set_differing(differing);
  const bool is_input = divergence_->component() == v1::INPUT;
  if (!is_input && divergence_->component() != v1::LOSS) return;
  for (const auto& [name, generator] : generators_) {
    if (!(is_input ? generator.suspect_for_input : generator.suspect)) continue;
    divergence_->set_detail(
        absl::StrCat("it was drawn from, and ", divergence_->name(), " then differs"));
    divergence_->set_component(v1::RNG);
    divergence_->set_name(ValidUtf8(name));
    divergence_->set_differing(1);
    return;
  }
}

// A step may hold a generator twice: as it was at the first module call, and at the end.
void StreamComparison::FollowGenerators(int64_t step) {
  for (auto& [name, generator] : generators_) {
    generator.suspect = generator.suspect_for_input = generator.seen_in_step = false;
  }
  for (const EntryPair& pair : diff_.generators()) {
    const std::array state = {pair.entries[0]->value, pair.entries[1]->value};
    Generator& generator = generators_.try_emplace(pair.slot().name, state).first->second;
    const bool drawn = generator.state != state;
    const bool suspect = drawn && generator.state[0] != generator.state[1];
    generator.suspect = generator.suspect || suspect;
    if (!std::exchange(generator.seen_in_step, true)) generator.suspect_for_input = suspect;
    if (drawn && state[0] != state[1] && !generator.warn_step) generator.warn_step = step;
    generator.state = state;
  }
}

bool StreamComparison::IsIdleBystander(const EntryPair& pair, int64_t step) {
  if (pair.slot().flags != trace::kSlotOptional) return false;
  const std::array values = {pair.entries[0]->value, pair.entries[1]->value};
  if (resumed_from_ && !unrepeatable_.contains(ValidUtf8(pair.slot().name))) return false;
  if (step == resumed_from_.value_or(0) + 1)
    bystanders_.emplace(pair.key, Bystander{values, Describe(pair, step)});
  const auto known = bystanders_.find(pair.key);
  return known != bystanders_.end() && known->second.values == values;
}

void StreamComparison::FollowLoss(const std::array<const trace::Record*, 2>& records) {
  const std::optional<double> first = LossOf(scans_[0].reader(), *records[0]);
  if (!first) return;
  if (!divergence_) {
    if (std::isnan(*first) && !first_nan_step_) first_nan_step_ = steps_;
    return;
  }
  const std::optional<double> second = LossOf(scans_[1].reader(), *records[1]);
  if (!second) return;
  const bool equal = std::bit_cast<uint64_t>(*first) == std::bit_cast<uint64_t>(*second);
  if (equal && !loss_gap_) return;
  const double gap = equal ? 0 : std::abs(*first - *second);
  if (!loss_gap_) {
    loss_gap_.emplace().set_first_step(steps_);
    loss_gap_->set_first(gap);
  }
  loss_gap_->set_last_step(steps_);
  loss_gap_->set_last(gap);
  loss_gap_->set_largest(std::fmax(loss_gap_->largest(), gap));
}

std::pair<int64_t, int> StreamComparison::position() const {
  if (!divergence_) return {std::numeric_limits<int64_t>::max(), 0};
  return {divergence_->step(), divergence_order_};
}

int64_t StreamComparison::steps_compared() const {
  return divergence_ ? std::min(divergence_->step(), steps_) : steps_;
}

std::vector<std::string> StreamComparison::Warnings(bool all_was_compared) const {
  std::vector<std::string> warnings;
  if (first_nan_step_) {
    warnings.push_back(absl::StrCat("The loss is NaN at step ", *first_nan_step_,
                                    " in both runs. NaNs match each other, so from there on a "
                                    "match says little."));
  }
  if (divergence_ || all_was_compared) return warnings;
  for (const auto& [name, generator] : generators_) {
    if (!generator.warn_step) continue;
    warnings.push_back(absl::StrCat("The global generator of ", ValidUtf8(name),
                                    " differs between the runs and is in use at step ",
                                    *generator.warn_step,
                                    ". Nothing recorded depends on it so far."));
  }
  if (!bystanders_.empty()) {
    warnings.push_back(absl::StrCat(bystanders_.begin()->second.divergence.name(),
                                    " differs between the runs. It is not counted, since its "
                                    "module never changes and no gradient passes through it."));
  }
  return warnings;
}

}  // namespace twinrun
