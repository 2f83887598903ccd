#include "worker/record/launched_part.h"

#include <unistd.h>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/json/json.h"
#include "platform/files.h"
#include "recorder/session/contract.h"
#include "twinrun/v1/probe.pb.h"
#include "worker/workspace/run_folder.h"

namespace twinrun {

absl::Status JoinLaunchedPart(const v1::Assignment& assignment, const v1::Machine& machine,
                              const Environment& environment) {
  std::vector<fs::path> needed = {OriginalPath(assignment.job(), ".")};
  const auto spool = environment.find(session::kFolderVariable);
  if (spool != environment.end())
    needed.insert(needed.end(), {spool->second, fs::path(spool->second) / session::kRecorderLink});
  for (const fs::path& path : needed) {
    if (access(path.c_str(), path == needed[0] || path == needed.back() ? R_OK : W_OK) == 0)
      continue;
    return absl::FailedPreconditionError(
        absl::StrCat(FileError("use", path).message(),
                     ". For a record, workers must run as you, and see your "
                     "folder, your twinrun and its home at the same paths"));
  }
  if (spool == environment.end() || assignment.lease().node() > 0) return absl::OkStatus();
  v1::ProbeNote note;
  *note.mutable_fingerprint()->mutable_machine() = machine;
  std::string line;
  ABSL_RETURN_IF_ERROR(google::protobuf::json::MessageToJsonString(note, &line));
  return WriteFile(fs::path(spool->second) / absl::StrCat(session::kNotesFile, "@"), line + "\n");
}

}  // namespace twinrun
