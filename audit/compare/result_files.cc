#include "audit/compare/result_files.h"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "platform/files.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::ResultField;
using v1::ResultFile;

// One side is null if only the other has the field.
struct FieldPair : std::array<const ResultField*, 2> {
  // How many earlier fields have the same name. The numbers of one line share a name.
  int occurrence = 0;
};

// Returns the pairs in the first file's order, and then the fields that only the second has.
std::vector<FieldPair> PairFields(const ResultFile& first, const ResultFile& second) {
  absl::flat_hash_map<std::string_view, std::vector<int>> indexes;
  for (int i = second.fields_size(); i-- > 0;) indexes[second.fields(i).name()].push_back(i);
  absl::flat_hash_map<std::string_view, int> seen;
  std::vector<bool> paired(second.fields_size());
  std::vector<FieldPair> pairs;
  for (const ResultField& field : first.fields()) {
    std::vector<int>& left = indexes[field.name()];
    pairs.push_back(
        {{&field, left.empty() ? nullptr : &second.fields(left.back())}, seen[field.name()]++});
    if (left.empty()) continue;
    paired[left.back()] = true;
    left.pop_back();
  }
  for (int i = 0; i < second.fields_size(); ++i) {
    if (!paired[i]) pairs.push_back({{nullptr, &second.fields(i)}});
  }
  return pairs;
}

std::string ContentsOf(const ResultFile& file) {
  std::string contents;
  for (const ResultField& field : file.fields())
    contents += field.origin().empty() ? field.digest() : field.origin();
  return contents;
}

std::string SuffixOf(const std::string& path) { return fs::path(path).extension(); }

// Returns a doubt's key, with "*" for each part of the path that is not the same in both runs.
std::string KeyOf(const FilePair& files, std::string_view field) {
  const auto parts_of = [&](int side) -> std::vector<std::string> {
    const ResultFile& file = *files[files[side] != nullptr ? side : 1 - side];
    return absl::StrSplit(file.pattern().empty() ? file.path() : file.pattern(), '/');
  };
  std::vector<std::string> parts = parts_of(0);
  const std::vector<std::string> others = parts_of(1);
  const bool in_both = files[0] != nullptr && files[1] != nullptr;
  for (size_t i = 0; i < parts.size(); ++i) {
    const bool is_last = i + 1 == parts.size();
    if (!in_both || i >= others.size() || parts[i] != others[i] || absl::StrContains(parts[i], '*'))
      parts[i] = is_last ? "*" + SuffixOf(parts[i]) : "*";
  }
  return StrCat(absl::StrJoin(parts, "/"), " ", field);
}

v1::Divergence InFile(const ResultFile& file, const std::string& field) {
  v1::Divergence divergence;
  const bool is_metric = file.kind() == ResultFile::KIND_METRICS;
  divergence.set_component(is_metric ? v1::EVALUATION : v1::OUTPUT);
  divergence.set_name(is_metric ? field : file.path() + field);
  if (!is_metric) divergence.set_file(file.path());
  divergence.set_step(file.step());
  // JudgeResults fills in the number of the last step.
  divergence.set_after_last_step(!file.has_step());
  divergence.set_differing(1);
  return divergence;
}

// The first doubt to be added is the one that is reported, so it gets the count of fields.
void AddDoubts(const FilePair& files, const std::vector<FieldPair>& unequal, Doubts& doubts) {
  bool is_first = true;
  for (const FieldPair& fields : unequal) {
    const bool in_both = fields[0] != nullptr && fields[1] != nullptr;
    const std::string& name = fields[fields[0] == nullptr]->name();
    const bool no_time = in_both && (fields[0]->is_negative() || fields[1]->is_negative());
    const auto [doubt, is_new] = doubts.try_emplace(
        KeyOf(files, in_both ? StrCat(name, " ", fields.occurrence, no_time ? kNoTime : "")
                             : "its length"));
    if (!is_new) continue;
    v1::Divergence& divergence = doubt->second = InFile(*files[0], name);
    if (std::exchange(is_first, false)) divergence.set_differing(static_cast<int>(unequal.size()));
    // Doubts are sorted by key, so `call` is borrowed to record the order in which they were found.
    divergence.set_call(std::ssize(doubts));
    if (!in_both) {
      divergence.set_detail("only one run has it");
    } else if (!fields[0]->value().empty() && !fields[1]->value().empty()) {
      divergence.set_detail(StrCat(fields[0]->value(), " against ", fields[1]->value()));
    } else if (files[0]->step() != files[1]->step()) {
      divergence.set_detail(
          StrCat("last written after step ", files[0]->step(), " against step ", files[1]->step()));
    }
  }
}

void AddMissing(const FilePair& files, Doubts& doubts) {
  v1::Divergence divergence = InFile(*files[files[0] == nullptr], "");
  divergence.set_detail("only one run wrote it");
  divergence.set_call(std::ssize(doubts) + 1);
  doubts.try_emplace(KeyOf(files, "itself"), std::move(divergence));
}

void Count(const ResultFile& file, FileComparison& result) {
  if (file.kind() == ResultFile::KIND_METRICS) {
    result.metrics += file.fields_size();
  } else {
    ++result.files;
  }
}

std::string LettersOf(std::string path) {
  std::erase_if(path, [](char letter) { return !absl::ascii_isalpha(letter); });
  return path;
}

// Returns the state that differs, or nothing if the files are too unlike to be counterparts.
std::optional<std::vector<FieldPair>> LostState(const ResultFile& unbroken,
                                                const ResultFile& restarted) {
  std::vector<FieldPair> unequal;
  int in_both = 0;
  for (const FieldPair& fields : PairFields(unbroken, restarted)) {
    if (fields[0] == nullptr || fields[1] == nullptr) continue;
    ++in_both;
    const bool is_time = !fields[0]->origin().empty() && fields[0]->origin() == fields[1]->origin();
    if (fields[0]->is_state() && fields[0]->digest() != fields[1]->digest() && !is_time)
      unequal.push_back(fields);
  }
  const bool related = unbroken.path() == restarted.path() || 2 * in_both >= unbroken.fields_size();
  return related ? std::optional(unequal) : std::nullopt;
}

}  // namespace

OwnNames::OwnNames(const std::array<const v1::Results*, 2>& runs) {
  for (const int side : {0, 1}) {
    for (const ResultFile& file : runs[side]->files())
      names_[side].merge(std::set<std::string>(absl::StrSplit(file.path(), '/')));
  }
}

bool OwnNames::IsShared(const std::string& name) const {
  return names_[0].contains(name) && names_[1].contains(name);
}

std::string OwnNames::Pattern(const std::string& path) const {
  std::vector<std::string> parts = absl::StrSplit(path, '/');
  for (std::string& part : parts) {
    if (IsShared(part)) continue;
    const std::string suffix = &part == &parts.back() ? SuffixOf(part) : "";
    const bool is_word = std::ranges::any_of(suffix, absl::ascii_isalpha);
    part = is_word ? "*" + suffix : "*";
  }
  return absl::StrJoin(parts, "/");
}

bool OwnNames::Match(const ResultField& first, const ResultField& second) const {
  if (first.digest() == second.digest()) return true;
  return !first.origin().empty() && first.origin() == second.origin() &&
         std::ranges::equal(first.names(), second.names(), [&](const auto& a, const auto& b) {
           return a == b || !(IsShared(a) || IsShared(b));
         });
}

std::vector<FilePair> PairFiles(const std::array<const v1::Results*, 2>& runs,
                                const OwnNames& names) {
  std::vector<FilePair> pairs;
  for (const ResultFile& file : runs[0]->files()) pairs.push_back({&file, nullptr});
  std::set<const ResultFile*> taken;
  const auto pair_by = [&](const auto& key) {
    std::map<std::pair<int, std::string>, std::deque<const ResultFile*>> waiting;
    for (const ResultFile& file : runs[1]->files()) {
      if (!taken.contains(&file)) waiting[{file.kind(), key(file)}].push_back(&file);
    }
    for (auto& [first, second] : pairs) {
      if (second != nullptr || waiting.empty()) continue;
      const auto found = waiting.find({first->kind(), key(*first)});
      if (found == waiting.end() || found->second.empty()) continue;
      taken.insert(second = found->second.front());
      found->second.pop_front();
    }
  };
  pair_by([](const ResultFile& file) { return file.path(); });
  pair_by([&](const ResultFile& file) { return names.Pattern(file.path()) + ContentsOf(file); });
  pair_by([&](const ResultFile& file) { return names.Pattern(file.path()); });
  for (const ResultFile& file : runs[1]->files()) {
    if (!taken.contains(&file)) pairs.push_back({nullptr, &file});
  }
  return pairs;
}

FileComparison CompareFiles(const std::array<const v1::Results*, 2>& runs, bool whole,
                            Tolerance tolerance) {
  FileComparison result;
  const OwnNames names(runs);
  const bool tolerant = tolerance == Tolerance::kKnownTimes;
  for (const FilePair& files : PairFiles(runs, names)) {
    const ResultFile& either = *files[files[0] == nullptr];
    const bool in_both = files[0] != nullptr && files[1] != nullptr;
    const auto any = [&](bool (ResultFile::*flag)() const) {
      return (either.*flag)() || (in_both && (files[1]->*flag)());
    };
    if (either.kind() == ResultFile::KIND_PRINTED ||
        (!whole && (!in_both || any(&ResultFile::is_log))))
      continue;
    if (tolerant && any(&ResultFile::by_clock) &&
        (!in_both || files[0]->step() != files[1]->step())) {
      result.timed.insert(StrCat("when ", either.path(), " is written"));
      continue;
    }
    if (!in_both) {
      // A shared file is not missing: the other run found it already written, as with a cache.
      if (!either.is_shared()) AddMissing(files, result.doubts);
      continue;
    }
    Count(either, result);
    std::vector<FieldPair> unequal = PairFields(*files[0], *files[1]);
    std::erase_if(unequal, [&](const FieldPair& fields) {
      if (fields[0] == nullptr || fields[1] == nullptr) return !whole;
      if (fields[0]->digest() == fields[1]->digest()) return true;
      if (!tolerant || !names.Match(*fields[0], *fields[1])) return false;
      result.timed.insert(InFile(either, fields[0]->name()).name());
      return true;
    });
    AddDoubts(files, unequal, result.doubts);
  }
  return result;
}

FileComparison CompareFilesAfterRestart(const v1::Results& unbroken, const v1::Results& restarted,
                                        int64_t resumed_from) {
  FileComparison result;
  const OwnNames names({&unbroken, &restarted});
  std::map<std::string, const ResultFile*> by_path;
  std::multimap<std::string, const ResultFile*> by_likeness;
  for (const ResultFile& file : restarted.files()) {
    by_path[file.path()] = &file;
    by_likeness.emplace(LettersOf(file.path()), &file);
    by_likeness.emplace("/" + names.Pattern(file.path()), &file);
    if (file.has_step())
      by_likeness.emplace(StrCat(file.step() + resumed_from, SuffixOf(file.path())), &file);
  }
  for (const ResultFile& file : unbroken.files()) {
    if (file.kind() != ResultFile::KIND_UNSPECIFIED || file.is_log() || file.by_clock() ||
        file.is_shared() || (file.has_step() && file.step() == 0))
      continue;
    std::vector<const ResultFile*> candidates;
    const auto same = by_path.find(file.path());
    if (same != by_path.end()) candidates.push_back(same->second);
    // A file that the restart did not write again may have been saved under another name.
    const bool is_settled = same != by_path.end() &&
                            (same->second->has_step() || LostState(file, *same->second)->empty());
    for (const std::string& key : {LettersOf(file.path()), "/" + names.Pattern(file.path()),
                                   StrCat(file.step(), SuffixOf(file.path()))}) {
      for (auto [at, end] = by_likeness.equal_range(key); at != end && !is_settled; ++at)
        candidates.push_back(at->second);
    }
    std::optional<std::pair<const ResultFile*, std::vector<FieldPair>>> nearest;
    for (const ResultFile* candidate : candidates) {
      const std::optional<std::vector<FieldPair>> lost = LostState(file, *candidate);
      if (lost && (!nearest || lost->size() < nearest->second.size())) nearest = {candidate, *lost};
    }
    Count(file, result);
    if (nearest) {
      // The restart counts its steps from the checkpoint, so its own step number would mislead.
      ResultFile other;
      other.set_path(nearest->first->path());
      other.set_pattern(nearest->first->pattern());
      other.set_step(file.step());
      AddDoubts({&file, &other}, nearest->second, result.doubts);
    } else if (std::ranges::any_of(file.fields(), &ResultField::is_state)) {
      AddMissing({&file, nullptr}, result.doubts);
    }
  }
  return result;
}

}  // namespace twinrun
