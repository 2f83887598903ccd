#include "audit/compare/run_comparison.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "audit/compare/output_comparison.h"
#include "platform/text.h"

namespace twinrun {
namespace {

// A stream with no equal partner is compared with all the others, which is costly. After this many,
// the runs have plainly diverged, and the rest are skipped.
constexpr size_t kMaxUnequalStreams = 32;

// Orders the divergences of different ranks in time. In a pipeline, what a stage gets has passed
// through the lower ranks, and its gradients through the higher ones.
std::tuple<int64_t, int, int> TimeOf(const trace::StreamInfo& stream,
                                     const StreamComparison& comparison) {
  const auto [step, order] = comparison.position();
  const v1::Divergence found = comparison.divergence().value_or(v1::Divergence());
  if ((stream.flags & trace::kStreamStage) == 0) return {step, order, 0};
  if (order >= kOrderOfInputs && order < kOrderOfGradients)
    return {step, kOrderOfInputs, stream.rank};
  return {step, order, found.component() == v1::GRADIENT ? -stream.rank : 0};
}

}  // namespace

std::shared_ptr<StreamComparison> RunComparison::Start(const std::string& first,
                                                       const std::string& second) const {
  auto comparison = std::make_shared<StreamComparison>(first, second, gap_steps_, rules_);
  comparison->SkipTo(skip_to_);
  return comparison;
}

Comparison RunComparison::Advance(const std::array<std::vector<std::string>, 2>& traces,
                                  bool one_has_ended) {
  std::map<std::string, std::array<std::vector<std::string>, 2>> by_key;
  for (const int side : {0, 1}) {
    for (const std::string& path : traces[side]) {
      if (!streams_.contains(path)) {
        trace::Reader reader(path);
        // A stream that only saves, and takes no step, has the same key as one that trains.
        if (!IsStepRecord(reader.Next())) continue;
        streams_[path] = *reader.Stream();
        streams_[path].key = ValidUtf8(reader.Stream()->key);
      }
      by_key[streams_[path].key][side].push_back(path);
    }
  }
  std::vector<Pair> pairs;
  for (const auto& [key, paths] : by_key) {
    if (paths[0].size() != 1 || paths[1].size() != 1) continue;
    const trace::StreamInfo& stream = streams_[paths[0][0]];
    // While both runs go on, a pool may yet start another stream with this key.
    if ((stream.flags & trace::kStreamPooled) != 0 && !one_has_ended) continue;
    auto& comparison = live_[{paths[0][0], paths[1][0]}];
    if (!comparison) {
      comparison = Start(paths[0][0], paths[1][0]);
      for (const int side : {0, 1}) live_paths_[paths[side][0]] = {paths[0][0], paths[1][0]};
    }
    comparison->Advance();
    pairs.push_back({stream, comparison});
  }
  return Summarise(pairs, /*all_is_compared=*/false);
}

const TraceScan* RunComparison::ScanOf(const std::string& path) const {
  const auto paths = live_paths_.find(path);
  const auto found = paths == live_paths_.end() ? live_.end() : live_.find(paths->second);
  return found == live_.end() ? nullptr : &found->second->scan(found->first.second == path);
}

std::shared_ptr<StreamComparison> RunComparison::Finished(const TraceSummary& first,
                                                          const TraceSummary& second, bool sound) {
  auto known = live_.extract({first.path, second.path});
  auto comparison = known ? std::move(known.mapped()) : Start(first.path, second.path);
  // A run that was stopped and one that reached the script's end have different closing states.
  const bool comparable = first.end == second.end || first.steps != second.steps;
  comparison->Finish(sound && comparable && first.end && second.end);
  fell_short_ = fell_short_ || comparison->FellShortOf(first, second);
  return comparison;
}

// Pairs streams that are equal, and then each of the rest with the one that it matches longest.
// Unless the lists are `complete`, streams that differ from their very start are taken to be
// unrelated. Streams with no partner stay in `streams`.
void RunComparison::PairByContents(Streams& streams, bool sound, bool complete,
                                   std::vector<Pair>& pairs) {
  auto& [firsts, seconds] = streams;
  if (firsts.empty() || seconds.empty()) return;
  const bool lone = firsts.size() == 1 && seconds.size() == 1;
  for (const bool only_equal : {!lone, false}) {
    std::vector<const TraceSummary*> unpaired;
    for (const TraceSummary* first : firsts) {
      std::shared_ptr<StreamComparison> best;
      auto partner = seconds.end();
      for (auto second = seconds.begin(); second != seconds.end(); ++second) {
        auto tried = Finished(*first, **second, sound);
        if (!best || tried->position() > best->position()) {
          best = std::move(tried);
          partner = second;
        }
        if (!best->divergence()) break;
      }
      if (best &&
          (!best->divergence() || (!only_equal && (complete || best->divergence()->step() > 1)))) {
        pairs.push_back({first->stream, std::move(best)});
        seconds.erase(partner);
      } else {
        unpaired.push_back(first);
        if (unpaired.size() == kMaxUnequalStreams) break;
      }
    }
    firsts = std::move(unpaired);
  }
}

Comparison RunComparison::Finish(const EndedRun& first, const EndedRun& second,
                                 const std::vector<std::string>& ignored_outputs, Saves saves) {
  const bool sound = first.sound && second.sound;
  const bool whole = sound && !first.stopped && !second.stopped;
  std::map<std::string, Streams> by_key;
  for (const int side : {0, 1}) {
    for (const TraceSummary& trace : (side == 0 ? first : second).traces) {
      if (trace.steps > 0) by_key[trace.stream.key][side].push_back(&trace);
    }
  }
  std::vector<Pair> pairs;
  Streams rest;
  for (auto& [key, streams] : by_key) {
    // A run that ended early may lack the true partners of the other's streams.
    const bool complete = whole || streams[0].size() == streams[1].size();
    PairByContents(streams, sound, complete, pairs);
    for (const int side : {0, 1}) std::ranges::copy(streams[side], std::back_inserter(rest[side]));
  }
  // Keys differ between twins where a script's name is made up as it runs.
  if (whole) PairByContents(rest, sound, true, pairs);
  Comparison result = Summarise(pairs, whole && saves == Saves::kAmongResults);
  result.fell_short = fell_short_;

  for (const Pair& pair : pairs) {
    const int64_t steps = pair.comparison->steps_compared();
    if (!result.divergence && sound && (pair.stream.flags & trace::kStreamLight) != 0 &&
        !pair.comparison->closings_compared() && !trace::IsFullStep(steps)) {
      result.warnings.push_back(
          absl::StrCat("The runs did not end alike, so the state of ", pair.stream.key,
                       " was last compared at step ",
                       std::max<int64_t>(1, steps - steps % trace::kStepsPerFullStep), "."));
    }
    if (result.divergence || !sound || whole || steps == result.steps_compared) continue;
    result.warnings.push_back(absl::StrCat(pair.stream.key, " had only reached step ", steps,
                                           " when the runs were stopped."));
  }
  const int side = rest[0].empty() ? 1 : 0;
  if (!result.divergence && sound && !rest[side].empty()) {
    const trace::StreamInfo& stream = rest[side][0]->stream;
    if (!whole) {
      result.unpaired_stream = stream.key;
    } else {
      result.divergence.emplace().set_step(1);
      result.divergence->set_component(v1::STEP_COUNT);
      result.divergence->set_stream(stream.key);
      result.divergence->set_rank(stream.rank);
      result.divergence->set_detail("only one run trained it");
    }
  }
  result.coverage.set_stopped_early(first.stopped || second.stopped);
  if (saves == Saves::kLeftOut) return result;
  OutputComparison outputs = CompareOutputs(first.traces, second.traces, whole, ignored_outputs);
  if (!result.divergence && !(whole && saves == Saves::kAmongResults)) {
    if (saves == Saves::kCount) result.divergence = std::move(outputs.divergence);
    if (!outputs.more_often.empty()) outputs.warnings.push_back(outputs.more_often);
    if (sound && !second.goes_on)
      std::ranges::move(outputs.warnings, std::back_inserter(result.warnings));
  }
  result.coverage.set_outputs(outputs.tensors);
  if (outputs.tensors > 0) result.coverage.add_components(v1::OUTPUT);
  return result;
}

Comparison RunComparison::Summarise(const std::vector<Pair>& pairs, bool all_is_compared) const {
  Comparison result;
  const Pair* earliest = nullptr;
  std::set<int> ranks;
  std::set<int> components;
  for (const Pair& pair : pairs) {
    const StreamComparison& comparison = *pair.comparison;
    if (comparison.divergence() &&
        (earliest == nullptr ||
         TimeOf(pair.stream, comparison) < TimeOf(earliest->stream, *earliest->comparison))) {
      earliest = &pair;
    }
    result.steps_compared = std::max(result.steps_compared, comparison.steps_compared());
    std::ranges::copy(comparison.Warnings(all_is_compared), std::back_inserter(result.warnings));
    ranks.insert(pair.stream.rank);
    const auto names = comparison.diff().CountNames();
    for (size_t component = 0; component < names.size(); ++component) {
      if (names[component] > 0) components.insert(static_cast<int>(component));
      result.coverage.set_tensors(result.coverage.tensors() + names[component]);
    }
    // Copies that take no part in training are not the model's parameters.
    const auto own =
        rules_ < kRulesWithResults ? names : comparison.diff().CountNames(trace::kSlotOptional);
    result.coverage.set_parameters(result.coverage.parameters() + own[v1::PARAMETER]);
  }
  result.coverage.set_streams(static_cast<int>(pairs.size()));
  result.coverage.set_ranks(static_cast<int>(ranks.size()));
  for (const int number : components) {
    result.coverage.add_components(static_cast<v1::Component>(number));
  }
  if (earliest != nullptr) {
    result.divergence = earliest->comparison->divergence();
    result.divergence->set_stream(earliest->stream.key);
    result.divergence->set_rank(earliest->stream.rank);
    result.loss_gap = earliest->comparison->loss_gap();
    result.steps_compared = earliest->comparison->steps_compared();
  }
  return result;
}

}  // namespace twinrun
