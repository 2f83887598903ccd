#include "audit/kinds/baseline/bits.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/numeric/int128.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "audit/compare/output_comparison.h"
#include "platform/text.h"
#include "recorder/digest/instruction_set.h"

namespace twinrun {
namespace {

using absl::uint128;
using trace::Component;

uint128 HashBytes(std::string_view bytes) {
  Digest digest;
  BestInstructionSet().hash(bytes.data(), bytes.size(), &digest);
  return std::bit_cast<uint128>(digest);
}

template <typename... Parts>
uint128 Hash(const Parts&... parts) {
  const std::array<uint128, sizeof...(parts)> all = {uint128(parts)...};
  return HashBytes({reinterpret_cast<const char*>(all.data()), sizeof all});
}

std::string Hex(uint128 number) { return absl::StrFormat("%032x", number); }

// A baseline has a mark at each step up to 16, and then at four steps in each doubling.
bool IsMarked(int64_t step) {
  const auto bits = static_cast<uint64_t>(step);
  return step <= 16 || std::bit_width(bits) - std::countr_zero(bits) <= 3;
}

// "Net" for "Net.fc.weight".
std::string Owner(const trace::Slot& slot) { return slot.name.substr(0, slot.name.find('.')); }

class StreamDigest {
 public:
  explicit StreamDigest(const TraceSummary& trace) : trace_(trace) {}

  v1::StreamBits Run() {
    v1::StreamBits bits;
    bits.set_key(trace_.stream.key);
    bits.set_rank(trace_.stream.rank);
    bits.set_steps(trace_.steps);
    for (TraceScan scan(trace_.path); scan.Peek() != nullptr; scan.Pop()) {
      const trace::Record& record = *scan.Peek();
      const uint64_t version = scan.reader().slots_version();
      if (std::exchange(slots_version_, version) != version) by_slot_.clear();
      for (const trace::Entry& entry : record.entries)
        Add(record, scan.reader().slot(entry), entry);
      if (record.kind == trace::RecordKind::kClosing) {
        bits.set_end(Hex(Total() + closing_));
      } else if (IsMarked(record.step) || record.step == trace_.steps) {
        *bits.add_marks() = Mark(record.step, LossOf(scan.reader(), record));
      }
    }
    for (const auto& [name, digest] : extras_) {
      v1::NamedDigest& extra = *bits.add_extras();
      extra.set_name(ValidUtf8(name));
      extra.set_digest(Hex(digest));
    }
    return bits;
  }

  void Cover(v1::Coverage& coverage) const {
    for (const auto& [key, value] : values_) {
      if (value.chain == 0) continue;
      const auto component = static_cast<v1::Component>(key.first);
      coverage.set_tensors(coverage.tensors() + 1);
      if (component == v1::PARAMETER) coverage.set_parameters(coverage.parameters() + 1);
      if (std::ranges::count(coverage.components(), component) == 0)
        coverage.add_components(component);
    }
  }

 private:
  // The running hash and the latest contents of one tensor or number.
  struct Value {
    uint128 chain = 0;
    std::optional<uint128> latest;
  };

  struct Known {
    Value* value = nullptr;
    uint128 type = 0;
  };

  void Add(const trace::Record& record, const trace::Slot& slot, const trace::Entry& entry) {
    const bool optional = (slot.flags & trace::kSlotOptional) != 0;
    const bool carried = (slot.flags & trace::kSlotCarried) != 0;
    // Whether a pool's task has its starting state depends on timing.
    const bool by_timing = optional && carried && (trace_.stream.flags & trace::kStreamPooled) != 0;
    // An entry that is both optional and auxiliary is a model's list of names.
    if (slot.component == Component::kRng || (slot.flags & trace::kSlotClue) != 0 || by_timing ||
        (optional && (slot.flags & trace::kSlotAuxiliary) != 0)) {
      return;
    }
    if (entry.slot >= by_slot_.size()) by_slot_.resize(entry.slot + 1);
    Known& known = by_slot_[entry.slot];
    if (known.value == nullptr) {
      known = {&values_[{slot.component, slot.name}],
               HashBytes(absl::StrCat(static_cast<int>(slot.component), " ", DescribeType(slot)))};
      if (slot.component == Component::kParameter && !optional) trained_.insert(Owner(slot));
    }
    Value& value = *known.value;
    const auto contents = std::bit_cast<uint128>(entry.value);
    const std::optional<uint128> before = std::exchange(value.latest, contents);
    const bool closes = record.kind == trace::RecordKind::kClosing;
    if (!optional || carried) {
      value.chain = Hash(value.chain, record.step, known.type, contents);
    } else if (slot.component == Component::kOptimizer) {
      if (before != contents) extras_["the optimizer's state"] += Hash(known.type, contents);
    } else if (closes && trained_.contains(Owner(slot))) {
      closing_ += Hash(value.chain, known.type, contents);
    } else if (before && before != contents) {
      // A module outside training counts once it changes, as it does between twins.
      value.chain = Hash(value.chain, known.type, contents);
    } else if (!before && (closes || record.step > 1)) {
      extras_[Owner(slot)] += Hash(known.type, contents);
    }
  }

  uint128 Total() const {
    uint128 total = 0;
    for (const auto& [key, value] : values_) total += value.chain;
    return total;
  }

  v1::Mark Mark(int64_t step, std::optional<double> loss) const {
    v1::Mark mark;
    mark.set_step(step);
    if (loss) mark.set_loss(absl::StrFormat("%.9g", *loss));
    mark.set_digest(Hex(Total()));
    std::map<Component, uint128> parts;
    for (const auto& [key, value] : values_) parts[key.first] += value.chain;
    for (const auto& [component, sum] : parts) {
      if (sum == 0) continue;
      (*mark.mutable_parts())[PartName(static_cast<v1::Component>(component))] =
          Hex(sum).substr(0, 8);
    }
    return mark;
  }

  const TraceSummary& trace_;
  std::map<std::pair<Component, std::string>, Value> values_;
  uint64_t slots_version_ = 0;
  std::vector<Known> by_slot_;
  // The labels of the models that were trained.
  std::set<std::string> trained_;
  uint128 closing_ = 0;
  std::map<std::string, uint128> extras_;
};

}  // namespace

std::string PartName(v1::Component component) {
  return absl::AsciiStrToLower(v1::Component_Name(component));
}

RunBits DigestRun(const std::vector<TraceSummary>& traces, const v1::JobSpec& spec) {
  RunBits bits;
  std::set<int> ranks;
  for (const TraceSummary* trace : TrainedStreams(traces)) {
    StreamDigest digest(*trace);
    *bits.entry.add_streams() = digest.Run();
    digest.Cover(bits.coverage);
    ranks.insert(trace->stream.rank);
  }
  std::ranges::sort(*bits.entry.mutable_streams(), {}, [](const v1::StreamBits& stream) {
    return std::tuple(stream.rank(), stream.key(), stream.end());
  });
  bits.coverage.set_streams(bits.entry.streams_size());
  bits.coverage.set_ranks(static_cast<int>(ranks.size()));
  bits.coverage.set_level(spec.level());
  bits.coverage.set_stopped_early(AnyStopped(traces));
  if (bits.coverage.stopped_early()) return bits;
  for (const Save& save :
       LastSaves(traces, {spec.ignore_output().begin(), spec.ignore_output().end()})) {
    v1::NamedDigest& output = *bits.entry.add_outputs();
    output.set_name(save.file);
    output.set_digest(Hex(std::bit_cast<uint128>(save.contents)));
    bits.coverage.set_outputs(bits.coverage.outputs() + save.tensors);
  }
  if (bits.coverage.outputs() > 0) bits.coverage.add_components(v1::OUTPUT);
  return bits;
}

}  // namespace twinrun
