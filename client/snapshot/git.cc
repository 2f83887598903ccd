#include "client/snapshot/git.h"

#include <algorithm>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "platform/program.h"

namespace twinrun {

std::string GitCommit(const fs::path& folder) {
  const absl::StatusOr<ProgramResult> git =
      RunProgram({"git", "-C", folder, "rev-parse", "--verify", "HEAD"}, absl::Minutes(1));
  if (!git.ok() || git->code != 0) return "";
  const std::string commit(absl::StripAsciiWhitespace(git->out));
  return std::ranges::all_of(commit, absl::ascii_isxdigit) ? commit : "";
}

std::optional<std::vector<std::string>> GitIgnored(const fs::path& folder) {
  const absl::StatusOr<ProgramResult> git =
      RunProgram({"git", "-C", folder, "ls-files", "-z", "--others", "--ignored",
                  "--exclude-standard", "--directory"},
                 absl::Minutes(10));
  if (!git.ok() || git->code != 0) return std::nullopt;
  std::vector<std::string> paths;
  for (const std::string_view path : absl::StrSplit(git->out, '\0', absl::SkipEmpty())) {
    if (path == "./") return std::nullopt;
    paths.emplace_back(absl::StripSuffix(path, "/"));
  }
  return paths;
}

}  // namespace twinrun
