#include "worker/workspace/site.h"

#include <string>

#include "platform/program.h"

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
  // A view's layer cannot lie on a network file system, or on a container's own overlay.
  for (const fs::path& folder : {work, TemporaryFolder::ShortParent(), fs::path("/var/tmp")}) {
    if (Works(supervisor, {Protection::kView, folder})) return {Protection::kView, folder};
  }
  for (const Protection protection : {Protection::kGuard, Protection::kLandlock}) {
    if (Works(supervisor, {protection, TemporaryFolder::ShortParent()})) return {protection, work};
  }
  return {Protection::kNone, work};
}

}  // namespace twinrun
