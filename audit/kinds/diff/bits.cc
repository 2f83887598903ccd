#include "audit/kinds/diff/bits.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace twinrun::diff {
namespace {

using trace::Component;

// Each value with its component, and a name that it has.
using Values = std::map<std::pair<Component, Digest>, std::string>;

v1::Divergence At(int64_t step, v1::Component component, const std::string& name) {
  v1::Divergence divergence;
  divergence.set_step(step);
  divergence.set_component(component);
  divergence.set_name(name);
  return divergence;
}

// Reads what is new in each step of one stream.
class News {
 public:
  explicit News(const std::string& path) : scan_(path) {}

  // Returns nothing at the end of the trace.
  std::optional<Values> Next() {
    const trace::Record* record = scan_.Peek();
    if (record == nullptr) return std::nullopt;
    Values news;
    for (const trace::Entry& entry : record->entries) {
      const trace::Slot& slot = scan_.reader().slot(entry);
      const bool is_state =
          slot.component == Component::kParameter || slot.component == Component::kBuffer;
      if ((!is_state && slot.component != Component::kLoss &&
           slot.component != Component::kGradient) ||
          (slot.flags & (trace::kSlotClue | trace::kSlotAuxiliary)) != 0)
        continue;
      const auto [last, is_new] = last_.try_emplace(slot.name);
      const bool is_start = (slot.flags & trace::kSlotCarried) != 0;
      if (!is_state || (!is_start && (is_new || last->second != entry.value)))
        news.emplace(std::pair(slot.component, entry.value), slot.name);
      if (is_state) last->second = entry.value;
    }
    scan_.Pop();
    return news;
  }

 private:
  TraceScan scan_;
  // By name, the digest of each weight and buffer.
  std::map<std::string, Digest> last_;
};

std::optional<v1::Divergence> CompareStreams(const Both<const TraceSummary*>& traces, bool whole) {
  Both<News> streams = {News(traces[0]->path), News(traces[1]->path)};
  const int64_t steps = std::min(traces[0]->steps, traces[1]->steps);
  // The record after the last step is the closing one.
  for (int64_t step = 0; step <= steps + (whole ? 1 : 0); ++step) {
    if (step > steps && traces[0]->steps != traces[1]->steps) return At(step, v1::STEP_COUNT, "");
    const Both<Values> news = {streams[0].Next().value_or(Values()),
                               streams[1].Next().value_or(Values())};
    Values differing;
    std::ranges::set_symmetric_difference(news[1], news[0],
                                          std::inserter(differing, differing.end()), {},
                                          &Values::value_type::first, &Values::value_type::first);
    if (differing.empty()) continue;
    const auto& [value, name] = *differing.begin();
    return At(std::min(step, steps), static_cast<v1::Component>(value.first), name);
  }
  return std::nullopt;
}

// By step, the digests of the outputs of evaluation, in each process's order.
using Outputs = std::map<int64_t, std::multiset<std::vector<Digest>>>;

Outputs ReadOutputs(const RunResults& run, int64_t& calls) {
  Outputs outputs;
  calls = 0;
  for (const std::string& path : run.calls) {
    std::map<int64_t, std::vector<Digest>> own;
    trace::Reader reader(path);
    while (const trace::Record* record = reader.Next()) {
      ++calls;
      for (const trace::Entry& entry : record->entries) {
        const trace::Slot& slot = reader.slot(entry);
        if (slot.component == Component::kOutput && (slot.flags & trace::kSlotOptional) == 0)
          own[record->step].push_back(entry.value);
      }
    }
    for (auto& [step, digests] : own) outputs[step].insert(std::move(digests));
  }
  return outputs;
}

Outputs ReadSaves(const RunResults& run) {
  Outputs saves;
  for (const TraceSummary& summary : run.traces) {
    trace::Reader reader(summary.path);
    while (const trace::Record* record = summary.saves.empty() ? nullptr : reader.Next()) {
      std::vector<Digest> digests;
      for (const trace::Entry& entry : record->entries) {
        if (record->kind == trace::RecordKind::kSave && !IsSha256OfSaved(reader.slot(entry)))
          digests.push_back(entry.value);
      }
      std::ranges::sort(digests);
      if (!digests.empty()) saves[record->step].insert(std::move(digests));
    }
  }
  return saves;
}

std::optional<int64_t> FirstOtherStep(const Both<Outputs>& sides) {
  const auto [first, second] = std::ranges::mismatch(sides[0], sides[1]);
  if (first == sides[0].end() && second == sides[1].end()) return std::nullopt;
  return std::min(first == sides[0].end() ? INT64_MAX : first->first,
                  second == sides[1].end() ? INT64_MAX : second->first);
}

}  // namespace

BitComparison CompareBitsOfSides(const Both<RunResults>& runs, bool with_results) {
  BitComparison result;
  const auto keep = [&](std::optional<v1::Divergence> found) {
    if (found && (!result.divergence || found->step() < result.divergence->step()))
      result.divergence = std::move(found);
  };
  const bool whole = !runs[0].stopped && !runs[1].stopped;
  const Both<std::vector<const TraceSummary*>> streams = {TrainedStreams(runs[0].traces),
                                                          TrainedStreams(runs[1].traces)};
  if (streams[0].size() != streams[1].size()) keep(At(1, v1::STEP_COUNT, ""));
  for (size_t i = 0; i < std::min(streams[0].size(), streams[1].size()); ++i) {
    keep(CompareStreams({streams[0][i], streams[1][i]}, whole));
    result.steps = std::max(result.steps, std::min(streams[0][i]->steps, streams[1][i]->steps));
  }
  if (!with_results) return result;
  const auto keep_step = [&](std::optional<int64_t> step, v1::Component component) {
    if (step && (whole || *step < result.steps)) keep(At(*step, component, ""));
  };
  keep_step(
      FirstOtherStep({ReadOutputs(runs[0], result.calls), ReadOutputs(runs[1], result.calls)}),
      v1::EVALUATION);
  keep_step(FirstOtherStep({ReadSaves(runs[0]), ReadSaves(runs[1])}), v1::OUTPUT);
  return result;
}

}  // namespace twinrun::diff
