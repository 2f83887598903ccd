#include "audit/kinds/baseline/bits_comparison.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "audit/kinds/baseline/bits.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;
using Digests = google::protobuf::RepeatedPtrField<v1::NamedDigest>;

// The names, on each side, that are left when equal digests have cancelled out.
std::array<std::vector<std::string>, 2> Unmatched(const Digests& first, const Digests& second) {
  std::multimap<std::string, std::string> rest;
  for (const v1::NamedDigest& one : second) rest.emplace(one.digest(), one.name());
  std::array<std::vector<std::string>, 2> names;
  for (const v1::NamedDigest& one : first) {
    if (const auto match = rest.find(one.digest()); match != rest.end()) {
      rest.erase(match);
    } else {
      names[0].push_back(one.name());
    }
  }
  for (const auto& [digest, name] : rest) names[1].push_back(name);
  return names;
}

std::string Part(const v1::Mark& mark, v1::Component component) {
  const auto part = mark.parts().find(PartName(component));
  return part == mark.parts().end() ? "" : part->second;
}

// Follows the order within a step. If marks are steps apart, another may have differed first.
v1::Component FirstThatDiffers(const v1::Mark& first, const v1::Mark& second) {
  for (const v1::Component component : {v1::SCALER, v1::LEARNING_RATE, v1::SCHEDULER, v1::INPUT,
                                        v1::LOSS, v1::GRADIENT, v1::OPTIMIZER, v1::PARAMETER}) {
    if (Part(first, component) != Part(second, component)) return component;
  }
  return v1::BUFFER;
}

BitsComparison CompareStreams(const v1::StreamBits& first, const v1::StreamBits& second,
                              bool sound) {
  BitsComparison result;
  const auto diverge = [&](int64_t step, v1::Component component) -> v1::Divergence& {
    v1::Divergence& divergence = result.divergence.emplace();
    divergence.set_step(step);
    divergence.set_component(component);
    divergence.set_stream(second.key());
    divergence.set_rank(second.rank());
    if (step > result.steps_compared + 1) divergence.set_earliest_step(result.steps_compared + 1);
    return divergence;
  };
  for (const v1::Mark& mark : first.marks()) {
    const auto other = std::ranges::find(second.marks(), mark.step(), &v1::Mark::step);
    if (other == second.marks().end()) continue;
    if (mark.digest() != other->digest()) {
      v1::Divergence& divergence = diverge(mark.step(), FirstThatDiffers(mark, *other));
      if (mark.loss() != other->loss()) {
        divergence.set_detail(StrCat("the loss at step ", mark.step(), " was ", mark.loss(),
                                     " and is ", other->loss()));
      }
    }
    result.steps_compared = mark.step();
    if (result.divergence) return result;
  }
  if (!sound) return result;
  const auto extras = Unmatched(first.extras(), second.extras());
  const bool extras_differ = !extras[0].empty() && !extras[1].empty();
  if (first.steps() != second.steps()) {
    diverge(std::min(first.steps(), second.steps()) + 1, v1::STEP_COUNT)
        .set_detail(
            StrCat("it took ", Counted(first.steps(), "step"), " and takes ", second.steps()));
  } else if (first.end() != second.end() || extras_differ) {
    v1::Divergence& divergence = diverge(first.steps(), v1::PARAMETER);
    divergence.set_after_last_step(true);
    if (extras_differ) divergence.set_name(extras[1][0]);
    divergence.set_detail("in the state at the end");
  } else if (const int side = extras[0].empty() ? 1 : 0; !extras[side].empty()) {
    result.warnings.push_back(StrCat("Only the ", side == 0 ? "baseline" : "run", " has ",
                                     extras[side][0],
                                     ", which takes no part in training. It was not compared."));
  }
  return result;
}

int64_t Position(const BitsComparison& result) {
  return result.divergence ? result.divergence->step() : std::numeric_limits<int64_t>::max();
}

// Files of one name must be equal. The others are paired by contents, as with a date in the name.
void CompareLastSaves(const v1::BaselineEntry& baseline, const v1::BaselineEntry& run,
                      BitsComparison& result) {
  const std::array all = {&baseline.outputs(), &run.outputs()};
  // Files are grouped by name, or under "" if only one side has the name.
  std::map<std::string, std::array<Digests, 2>> groups;
  for (const int side : {0, 1}) {
    for (const v1::NamedDigest& file : *all[side]) {
      const bool in_both =
          std::ranges::count(*all[1 - side], file.name(), &v1::NamedDigest::name) > 0;
      *groups[in_both ? file.name() : ""][side].Add() = file;
    }
  }
  for (const auto& [name, files] : groups) {
    const auto names = Unmatched(files[0], files[1]);
    const int side = names[1].empty() ? 0 : 1;
    if (names[side].empty()) continue;
    const bool one_sided = name.empty() && names[1 - side].empty();
    const auto inside = std::ranges::find_if(names[side], [](auto& one) { return one[0] != '/'; });
    // A cache outside the folder is filled by one run, and found full by the next.
    if (one_sided && inside == names[side].end()) {
      result.warnings.push_back(StrCat("Only the ", side == 0 ? "baseline's run" : "run", " saved ",
                                       names[side][0],
                                       ", which is outside its folder. It was not compared."));
      continue;
    }
    v1::Divergence& divergence = result.divergence.emplace();
    divergence.set_component(v1::OUTPUT);
    divergence.set_step(result.steps_compared);
    divergence.set_after_last_step(true);
    divergence.set_name(inside == names[side].end() ? names[side][0] : *inside);
    if (one_sided)
      divergence.set_detail(side == 0 ? "it is no longer saved" : "it was not saved before");
    return;
  }
}

}  // namespace

BitsComparison CompareBits(const v1::BaselineEntry& baseline, const v1::BaselineEntry& run,
                           bool run_is_sound) {
  BitsComparison result;
  std::array<std::vector<const v1::StreamBits*>, 2> rest;
  for (const v1::StreamBits& stream : baseline.streams()) rest[0].push_back(&stream);
  for (const v1::StreamBits& stream : run.streams()) rest[1].push_back(&stream);
  // A failed run may lack a stream, and its other streams could then be paired with the wrong ones.
  if (!run_is_sound && rest[0].size() != rest[1].size()) return result;
  // Pair streams by contents, as a script may be renamed: equal ones first, then the longest match.
  for (const bool only_equal : {true, false}) {
    std::erase_if(rest[0], [&](const v1::StreamBits* first) {
      std::optional<BitsComparison> best;
      const v1::StreamBits* partner = nullptr;
      for (const v1::StreamBits* second : rest[1]) {
        if (first->rank() != second->rank() || (best && !best->divergence)) continue;
        BitsComparison tried = CompareStreams(*first, *second, run_is_sound);
        if (best && Position(tried) <= Position(*best)) continue;
        best = std::move(tried);
        partner = second;
      }
      if (!best || (only_equal && best->divergence)) return false;
      std::erase(rest[1], partner);
      std::ranges::copy(best->warnings, std::back_inserter(result.warnings));
      if (Position(*best) < Position(result)) {
        result.divergence = best->divergence;
        result.steps_compared = best->steps_compared;
      } else if (!result.divergence) {
        result.steps_compared = std::max(result.steps_compared, best->steps_compared);
      }
      return true;
    });
  }
  if (result.divergence || !run_is_sound) return result;
  if (const int side = rest[0].empty() ? 1 : 0; !rest[side].empty()) {
    result.divergence.emplace().set_step(1);
    result.divergence->set_component(v1::STEP_COUNT);
    result.divergence->set_stream(rest[side][0]->key());
    result.divergence->set_rank(rest[side][0]->rank());
    result.divergence->set_detail(side == 0 ? "it is no longer trained" : "the baseline lacks it");
  } else {
    CompareLastSaves(baseline, run, result);
  }
  return result;
}

}  // namespace twinrun
