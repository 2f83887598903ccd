#include "audit/compare/output_comparison.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <set>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "platform/text.h"

namespace twinrun {
namespace {

struct Saved {
  const TraceSummary* trace;
  const Save* save;
};

// The saves of one run.
struct Outputs {
  // By stream, file and step, for streams whose steps do not depend on a pool's timing.
  std::map<std::tuple<std::string, std::string, int64_t>, std::vector<Saved>> by_step;
  // What each file may hold in the end: each writer's last save, or any of a pool's.
  std::map<std::string, std::map<Digest, Saved>> by_file;
  // The number of steps of each stream, by its key.
  std::map<std::string, int64_t> steps;
  std::vector<Saved> all;
};

Outputs Gather(const std::vector<TraceSummary>& traces, const std::vector<std::string>& ignored) {
  Outputs outputs;
  for (const TraceSummary& trace : traces) {
    const bool pooled = (trace.stream.flags & trace::kStreamPooled) != 0;
    outputs.steps[trace.stream.key] = std::max(outputs.steps[trace.stream.key], trace.steps);
    std::map<std::string, Saved> last;
    for (const Save& save : trace.saves) {
      if (IsIgnored(save.file, ignored) || IsIgnored(save.path(), ignored)) continue;
      const Saved saved = outputs.all.emplace_back(&trace, &save);
      if (pooled) {
        outputs.by_file[save.file].emplace(save.contents, saved);
      } else {
        outputs.by_step[{trace.stream.key, save.file, save.step}].push_back(saved);
        last.insert_or_assign(save.file, saved);
      }
    }
    for (const auto& [file, saved] : last)
      outputs.by_file[file].emplace(saved.save->contents, saved);
  }
  return outputs;
}

v1::Divergence At(const Saved& saved) {
  v1::Divergence divergence;
  divergence.set_component(v1::OUTPUT);
  divergence.set_step(saved.save->step);
  divergence.set_after_last_step(saved.save->step > 0 && saved.save->step == saved.trace->steps);
  divergence.set_stream(saved.trace->stream.key);
  divergence.set_rank(saved.trace->stream.rank);
  divergence.set_name(saved.save->path());
  return divergence;
}

v1::Divergence Between(const Saved& first, const Saved& second) {
  v1::Divergence divergence = At(second.save->step < first.save->step ? second : first);
  std::vector<std::pair<std::string, std::string>> unequal;
  const auto ordered = [](const Saved& saved) {
    const auto tensors = ReadSave(saved.trace->path, saved.save->number);
    return std::multiset<std::pair<std::string, std::string>>(tensors.begin(), tensors.end());
  };
  std::ranges::set_symmetric_difference(ordered(first), ordered(second),
                                        std::back_inserter(unequal));
  std::set<std::string> names;
  for (const auto& [name, value] : unequal) names.insert(name);
  if (!names.empty()) divergence.mutable_name()->append(ValidUtf8(*names.begin()));
  divergence.set_differing(static_cast<int>(names.size()));
  if (first.save->step != second.save->step) {
    divergence.set_detail(absl::StrCat("last saved after step ", first.save->step, " against step ",
                                       second.save->step));
  }
  return divergence;
}

class Comparer {
 public:
  OutputComparison result;

  void Found(v1::Divergence divergence) {
    if (!result.divergence || divergence.step() < result.divergence->step()) {
      result.divergence = std::move(divergence);
    }
  }

  void Compare(const Saved& first, const Saved& second) {
    if (counted_.insert(first.save).second) result.tensors += first.save->tensors;
    if (first.save->contents == second.save->contents) return;
    // Naming the tensor means reading both traces again, so only the earliest is named.
    const int64_t step = std::min(first.save->step, second.save->step);
    if (!result.divergence || step < result.divergence->step()) Found(Between(first, second));
  }

  // Pairs equal saves, and then the rest in order. Returns those that are left over on one side.
  std::vector<Saved> Pair(const std::array<std::vector<Saved>, 2>& saves) {
    std::multimap<Digest, size_t> unpaired;
    for (size_t i = 0; i < saves[1].size(); ++i) unpaired.emplace(saves[1][i].save->contents, i);
    std::array<std::vector<Saved>, 2> rest;
    for (const Saved& saved : saves[0]) {
      if (const auto twin = unpaired.find(saved.save->contents); twin != unpaired.end()) {
        Compare(saved, saves[1][twin->second]);
        unpaired.erase(twin);
      } else {
        rest[0].push_back(saved);
      }
    }
    for (const auto& [contents, i] : unpaired) rest[1].push_back(saves[1][i]);
    for (std::vector<Saved>& side : rest) {
      std::ranges::sort(side, {},
                        [](const Saved& s) { return std::pair(s.trace, s.save->number); });
    }
    const size_t pairs = std::min(rest[0].size(), rest[1].size());
    for (size_t i = 0; i < pairs; ++i) Compare(rest[0][i], rest[1][i]);
    const std::vector<Saved>& longer = rest[rest[1].size() > pairs];
    return {longer.begin() + pairs, longer.end()};
  }

  void CompareAtEachStep(const std::array<Outputs, 2>& outputs) {
    for (const auto& [key, saves] : outputs[0].by_step) {
      const auto other = outputs[1].by_step.find(key);
      if (other != outputs[1].by_step.end()) Pair({saves, other->second});
    }
  }

  // Pairs the saves of a step that were not paired by file name, if both runs have equally many.
  void CompareUnderOtherNames(const std::array<Outputs, 2>& outputs) {
    std::map<std::pair<std::string, int64_t>, std::array<std::vector<Saved>, 2>> rest;
    for (const int side : {0, 1}) {
      for (const Saved& saved : outputs[side].all) {
        const auto& [key, save] = std::tie(saved.trace->stream.key, *saved.save);
        if (!outputs[1 - side].by_step.contains({key, save.file, save.step}))
          rest[{key, save.step}][side].push_back(saved);
      }
    }
    for (const auto& [key, saves] : rest) {
      if (saves[0].size() == saves[1].size()) Pair(saves);
    }
  }

  void CompareLastContents(const std::array<Outputs, 2>& outputs) {
    std::array<std::vector<Saved>, 2> in_one_run;
    std::vector<Saved> left_over;
    for (const int side : {0, 1}) {
      for (const auto& [file, saves] : outputs[side].by_file) {
        const auto other = outputs[1 - side].by_file.find(file);
        if (other == outputs[1 - side].by_file.end()) {
          for (const auto& [contents, saved] : saves) in_one_run[side].push_back(saved);
        } else if (side == 0) {
          std::ranges::copy(Pair({Values(saves), Values(other->second)}),
                            std::back_inserter(left_over));
        }
      }
    }
    std::ranges::copy(Pair(in_one_run), std::back_inserter(left_over));
    std::string outside_file;
    for (const Saved& saved : left_over) {
      if (saved.save->file.starts_with('/')) {
        // The first twin fills a cache outside its folder, and the second finds it full.
        outside_file = saved.save->file;
        continue;
      }
      v1::Divergence divergence = At(saved);
      divergence.set_detail("only one run saved it");
      Found(std::move(divergence));
    }
    if (!outside_file.empty()) {
      result.warnings.push_back(
          absl::StrCat("Only one run saved ", outside_file,
                       ", which is outside its folder. It was not compared."));
    } else if (!result.divergence && outputs[0].all.size() != outputs[1].all.size()) {
      result.more_often =
          absl::StrCat("One run saved ", Counted(outputs[0].all.size(), "time"), " and the other ",
                       outputs[1].all.size(), ". What they saved last is the same.");
    }
  }

  // For runs that were stopped, compares the saves that were not paired by file name.
  void CompareTheRest(const std::array<Outputs, 2>& outputs) {
    std::map<std::tuple<std::string, std::string, int64_t>, std::array<std::vector<Saved>, 2>> rest;
    std::set<std::string> left_over;
    for (const int side : {0, 1}) {
      const Outputs& other = outputs[1 - side];
      std::set<Digest> known;
      for (const Saved& saved : other.all) known.insert(saved.save->contents);
      for (const Saved& saved : outputs[side].all) {
        const auto& [key, save] = std::tie(saved.trace->stream.key, *saved.save);
        const bool pooled = (saved.trace->stream.flags & trace::kStreamPooled) != 0;
        const auto steps = other.steps.find(key);
        const bool after_stop =
            !pooled && save.step > 0 && steps != other.steps.end() && save.step >= steps->second;
        if (after_stop || known.contains(save.contents)) continue;
        if (pooled) {
          left_over.insert(save.file);
          continue;
        }
        std::string undated = save.file;
        std::erase_if(undated, absl::ascii_isdigit);
        rest[{key, undated, save.step}][side].push_back(saved);
      }
    }
    for (const auto& [key, saves] : rest) {
      for (const Saved& saved : Pair(saves)) left_over.insert(saved.save->file);
    }
    if (left_over.empty()) return;
    result.warnings.push_back(absl::StrCat(
        "The runs were stopped, and what one had saved to ", *left_over.begin(),
        left_over.size() > 1 ? absl::StrCat(" and ", left_over.size() - 1, " more") : "",
        " has no counterpart in the other. It was not compared."));
  }

 private:
  static std::vector<Saved> Values(const std::map<Digest, Saved>& saves) {
    const auto values = std::views::values(saves);
    return {values.begin(), values.end()};
  }

  std::set<const Save*> counted_;
};

}  // namespace

bool IsIgnored(const std::string& file, const std::vector<std::string>& patterns) {
  const std::string base = file.substr(file.rfind('/') + 1);
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), file.c_str(), FNM_LEADING_DIR) == 0 ||
           fnmatch(pattern.c_str(), base.c_str(), 0) == 0;
  });
}

std::optional<v1::Divergence> CompareSavesAtEachStep(const std::vector<TraceSummary>& first,
                                                     const std::vector<TraceSummary>& second,
                                                     const std::vector<std::string>& ignored) {
  Comparer comparer;
  const std::array outputs = {Gather(first, ignored), Gather(second, ignored)};
  comparer.CompareAtEachStep(outputs);
  comparer.CompareUnderOtherNames(outputs);
  return std::move(comparer.result.divergence);
}

OutputComparison CompareOutputs(const std::vector<TraceSummary>& first,
                                const std::vector<TraceSummary>& second, bool both_ran_to_end,
                                const std::vector<std::string>& ignored) {
  const std::array outputs = {Gather(first, ignored), Gather(second, ignored)};
  Comparer comparer;
  comparer.CompareAtEachStep(outputs);
  both_ran_to_end ? comparer.CompareLastContents(outputs) : comparer.CompareTheRest(outputs);
  return std::move(comparer.result);
}

std::vector<Save> LastSaves(const std::vector<TraceSummary>& traces,
                            const std::vector<std::string>& ignored) {
  std::vector<Save> last;
  for (const auto& [file, saves] : Gather(traces, ignored).by_file) {
    for (const auto& [contents, saved] : saves) last.push_back(*saved.save);
  }
  return last;
}

}  // namespace twinrun
