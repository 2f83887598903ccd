#include "worker/probe/installation.h"

#include "absl/strings/str_cat.h"

namespace twinrun {

absl::StatusOr<fs::path> FindInstallation() {
  std::error_code error;
  fs::path folder =
      fs::read_symlink("/proc/self/exe", error).parent_path().parent_path() / "lib/twinrun";
  for (const char* name : {kSupervisorFile, kRecorderFile, kPreloadFile, kBootFolder}) {
    if (fs::exists(folder / name, error)) continue;
    return absl::FailedPreconditionError(absl::StrCat(
        (folder / name).string(),
        " is missing. Install twinrun again, and link to its program rather than copying it."));
  }
  return folder;
}

}  // namespace twinrun
