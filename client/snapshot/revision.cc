#include "client/snapshot/revision.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/snapshot/listing.h"
#include "platform/program.h"

namespace twinrun {
namespace {

using Entry = v1::SnapshotEntry;

absl::StatusOr<std::string> Git(const fs::path& root, std::vector<std::string> words,
                                const std::vector<std::string>& variables = {}) {
  words.insert(words.begin(), {"git", "-C", root});
  ABSL_ASSIGN_OR_RETURN(const ProgramResult git, RunProgram(words, absl::Minutes(10), variables));
  if (git.code != 0) return absl::InvalidArgumentError(absl::StripAsciiWhitespace(git.err));
  return std::string(absl::StripSuffix(git.out, "\n"));
}

// Checks the commit's part of `root` out below `top`, with its submodules. `index` is a scratch
// file. Returns where that part is.
absl::StatusOr<fs::path> CheckOut(const fs::path& root, const std::string& commit,
                                  const fs::path& top, const fs::path& index) {
  const std::vector<std::string> own_index = {"GIT_INDEX_FILE=" + index.string()};
  ABSL_ASSIGN_OR_RETURN(const std::string prefix, Git(root, {"rev-parse", "--show-prefix"}));
  fs::path part = (top / prefix).parent_path();
  ABSL_RETURN_IF_ERROR(Git(root, {"read-tree", commit}, own_index).status());
  ABSL_RETURN_IF_ERROR(
      Git(root, {"checkout-index", "--all", "--prefix=" + (top / "").string()}, own_index)
          .status());
  ABSL_ASSIGN_OR_RETURN(const std::string staged,
                        Git(root, {"ls-files", "-z", "--stage"}, own_index));
  for (const std::string_view entry : absl::StrSplit(staged, '\0')) {
    // An entry is its mode, its object, its stage, a tab and its path.
    const std::vector<std::string> fields =
        absl::StrSplit(entry, absl::MaxSplits(absl::ByAnyChar(" \t"), 3));
    std::error_code ignored;
    if (fields[0] != "160000" || !fs::exists(root / fields[3] / ".git", ignored)) continue;
    const absl::Status status =
        CheckOut(root / fields[3], fields[1], part / fields[3], index).status();
    if (!status.ok()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the submodule ", fields[3], " lacks the commit ", fields[1], ". Fetch it there."));
    }
  }
  return part;
}

}  // namespace

absl::StatusOr<v1::Code> SendRevision(Client& client, const TakenSnapshot& current,
                                      const v1::JobSpec& spec, const std::string& revision) {
  const fs::path root = current.source.origin();
  const absl::StatusOr<std::string> commit =
      Git(root, {"rev-parse", "--verify", "--end-of-options", revision + "^{commit}"});
  if (!commit.ok()) {
    return absl::InvalidArgumentError(absl::StrCat("git knows no revision '", revision, "' here (",
                                                   commit.status().message(),
                                                   "). Give a branch, a tag or a commit."));
  }
  ABSL_ASSIGN_OR_RETURN(const TemporaryFolder scratch, TemporaryFolder::Short());
  ABSL_ASSIGN_OR_RETURN(const fs::path tree,
                        CheckOut(root, *commit, scratch.path() / "tree", scratch.path() / "index"));
  ListingRules rules = {.root = tree,
                        .folder = (tree / current.source.subfolder() / "").parent_path()};
  ABSL_RETURN_IF_ERROR(MakeFolders(rules.folder));
  for (const std::string& data : spec.data())
    rules.left_out.insert((rules.folder / data).lexically_normal());
  rules.patterns.Add(ReadFile(root / ".twinrunignore").value_or(""));
  for (const std::string& pattern : spec.exclude()) rules.patterns.Add(pattern);
  ABSL_ASSIGN_OR_RETURN(v1::Snapshot snapshot, ListSnapshot(rules));
  ABSL_RETURN_IF_ERROR(ReadContents(tree, snapshot, [&](const v1::PutChunksRequest& chunks) {
    return SendMissingChunks(client, chunks);
  }));

  ABSL_ASSIGN_OR_RETURN(const std::string listed,
                        Git(root, {"ls-files", "-z", "--recurse-submodules"}));
  const std::set<std::string_view> tracked = absl::StrSplit(listed, '\0');
  // A folder sorts before all that is in it.
  std::map<fs::path, Entry> entries;
  for (const Entry& entry : snapshot.entries()) entries[entry.path()] = entry;
  for (const Entry& entry : current.snapshot.entries()) {
    const auto parent = entries.find(fs::path(entry.path()).parent_path());
    const bool has_place = parent == entries.end() ? !fs::path(entry.path()).has_parent_path()
                                                   : parent->second.kind() == Entry::KIND_FOLDER;
    if (has_place && !tracked.contains(entry.path())) entries.try_emplace(entry.path(), entry);
  }
  snapshot.clear_entries();
  for (auto& [path, entry] : entries) *snapshot.add_entries() = std::move(entry);
  v1::Code code;
  code.set_git_commit(*commit);
  ABSL_ASSIGN_OR_RETURN(*code.mutable_snapshot(), client.PutSnapshot(snapshot));
  return code;
}

}  // namespace twinrun
