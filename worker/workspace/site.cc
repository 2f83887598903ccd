#include "worker/workspace/site.h"

#include <algorithm>
#include <string>

#include "platform/program.h"
#include "re2/re2.h"
#include "worker/workspace/run_folder.h"

namespace twinrun {
namespace {

bool Works(const fs::path& supervisor, const Site& site) {
  const absl::StatusOr<TemporaryFolder> top = TemporaryFolder::In(site.folder, "twinrun-try-");
  if (!top.ok()) return false;
  const absl::StatusOr<ProgramResult> tried = RunProgram(
      {supervisor, "try", std::string(1, static_cast<char>(site.protection)), top->path()},
      absl::Minutes(1));
  return tried.ok() && tried->code == 0;
}

}  // namespace

Site FindSite(const fs::path& supervisor, const fs::path& home) {
  const fs::path work = home / "work";
  Site site = {Protection::kNone, work, Protection::kNone, work};
  for (const Protection protection : {Protection::kGuard, Protection::kLandlock}) {
    if (!Works(supervisor, {protection, TemporaryFolder::ShortParent()})) continue;
    site.protection = site.shared_protection = protection;
    break;
  }
  // A view's layer cannot lie on a network file system, or on a container's own overlay.
  for (const fs::path& folder : {work, TemporaryFolder::ShortParent(), fs::path("/var/tmp")}) {
    if (Works(supervisor, {Protection::kView, folder}))
      return {Protection::kView, folder, site.shared_protection, work};
  }
  return site;
}

bool StartsSlurmTasks(const v1::Job& job, const std::vector<std::string>& command) {
  constexpr size_t kMostRead = 1 << 20;
  static const RE2 in_a_line(R"((?m)^(?:[^#\n]*[\s/;&|("'`=])?srun(?:$|[\s"']))", RE2::Latin1);
  static const RE2 names_a_shell(R"(^#![^\n]*sh\b)", RE2::Latin1);
  return std::ranges::any_of(command, [&](const std::string& word) {
    std::error_code ignored;
    const fs::path path = OriginalPath(job, word);
    const std::string text =
        fs::is_regular_file(path, ignored) ? ReadFile(path, 0, kMostRead).value_or("") : "";
    const bool is_shell = word.ends_with(".sh") || RE2::PartialMatch(text, names_a_shell);
    return RE2::PartialMatch(word, in_a_line) || (is_shell && RE2::PartialMatch(text, in_a_line));
  });
}

}  // namespace twinrun
