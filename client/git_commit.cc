#include "client/git_commit.h"

#include <algorithm>
#include <cstdio>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "platform/text.h"

namespace twinrun {

std::string GitCommit(const fs::path& folder) {
  const std::string command =
      absl::StrCat(ShellWords({"git", "-C", folder, "rev-parse", "--verify", "HEAD"}),
                   " 2>/dev/null </dev/null");
  // NOLINTNEXTLINE(bugprone-command-processor): the folder's name is quoted.
  FILE* git = popen(command.c_str(), "re");
  if (git == nullptr) return "";
  std::string commit(100, '\0');
  commit.resize(std::fread(commit.data(), 1, commit.size(), git));
  absl::StripTrailingAsciiWhitespace(&commit);
  return pclose(git) == 0 && std::ranges::all_of(commit, absl::ascii_isxdigit) ? commit : "";
}

}  // namespace twinrun
