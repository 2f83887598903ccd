#include "worker/record/saved_states.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "platform/crypto/file_sha256.h"
#include "re2/re2.h"

namespace twinrun {
namespace {

constexpr std::string_view kCalls = "calls";

fs::path FolderOf(const Spool& spool) { return spool.path() / "snapshots"; }

std::vector<std::string> NamesIn(const Spool& spool) {
  return ListFolder(FolderOf(spool)).value_or(std::vector<std::string>());
}

// Returns whether the file has a digest now.
bool DigestSnapshot(Spool& spool, const std::string& name) {
  auto& digests = *spool.state().mutable_log()->mutable_snapshot_files();
  if (digests.contains(name)) return true;
  const absl::StatusOr<std::string> sha256 = FileSha256(FolderOf(spool) / name);
  if (sha256.ok()) digests[name] = *sha256;
  return sha256.ok();
}

std::optional<v1::SavedState> StateAfter(int64_t step, const std::vector<std::string>& ranks,
                                         Spool& spool, const WrittenFiles& written) {
  v1::SavedState state;
  state.set_step(step);
  const std::string list =
      ReadFile(FolderOf(spool) / absl::StrCat(step, ".checkpoints")).value_or("");
  for (const std::string_view item : absl::StrSplit(list, '\0', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(item, absl::MaxSplits(' ', 1));
    const v1::WrittenFile* file = written.Current(parts.second);
    if (file == nullptr || absl::StrCat(file->modified_ns()) != parts.first) return std::nullopt;
    *state.add_checkpoints() = *file;
  }
  for (const std::string& rank : ranks) {
    state.add_files(absl::StrCat(step, rank));
    state.add_files(absl::StrCat(kCalls, rank));
  }
  const auto is_there = [&](const std::string& name) {
    return FileStamp::Of(FolderOf(spool) / name) && DigestSnapshot(spool, name);
  };
  if (ranks.empty() || !std::ranges::all_of(state.files(), is_there)) return std::nullopt;
  return state;
}

}  // namespace

void DigestNextSnapshot(Spool& spool) {
  static const RE2 of_a_step(R"(\d+(?:\.\d+)?)");
  for (const std::string& name : NamesIn(spool)) {
    if (spool.state().log().snapshot_files().contains(name) || !RE2::FullMatch(name, of_a_step))
      continue;
    if (DigestSnapshot(spool, name)) return;
  }
}

void ListSavedStates(Spool& spool, const WrittenFiles& written) {
  std::set<int64_t> steps;
  std::vector<std::string> ranks;
  for (const std::string& name : NamesIn(spool)) {
    if (int64_t step = 0; absl::SimpleAtoi(name, &step)) steps.insert(step);
    if (name.starts_with(kCalls)) ranks.push_back(name.substr(kCalls.size()));
  }
  v1::PartLog& log = *spool.state().mutable_log();
  std::set<std::string> needed;
  for (const int64_t step : steps) {
    if (std::optional<v1::SavedState> state = StateAfter(step, ranks, spool, written)) {
      needed.insert(state->files().begin(), state->files().end());
      needed.insert(absl::StrCat(step, ".checkpoints"));
      *log.add_states() = *std::move(state);
    }
  }
  for (const std::string& name : NamesIn(spool)) {
    if (!needed.contains(name)) RemoveTree(FolderOf(spool) / name);
  }
  auto& digests = *log.mutable_snapshot_files();
  for (auto file = digests.begin(); file != digests.end();)
    file = needed.contains(file->first) ? std::next(file) : digests.erase(file);
}

}  // namespace twinrun
