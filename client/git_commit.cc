#include "client/git_commit.h"

#include <algorithm>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "platform/program.h"

namespace twinrun {

std::string GitCommit(const fs::path& folder) {
  const absl::StatusOr<ProgramResult> git =
      RunProgram({"git", "-C", folder, "rev-parse", "--verify", "HEAD"}, absl::Minutes(1));
  if (!git.ok() || git->code != 0) return "";
  const std::string commit(absl::StripAsciiWhitespace(git->out));
  return std::ranges::all_of(commit, absl::ascii_isxdigit) ? commit : "";
}

}  // namespace twinrun
