// Writes the patch of `check --fix`.

#ifndef CLIENT_COMMANDS_PATCH_FILE_H_
#define CLIENT_COMMANDS_PATCH_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "platform/files.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

// Checks that the patch could be written there. It may replace an earlier one, but nothing else,
// such as the script.
absl::Status PreparePatchFile(const fs::path& path);

// Writes the report's patch, if it has one, and returns a line that says what was done. `folder` is
// the job's, whose files must not have changed since `submitted`.
absl::StatusOr<std::string> WritePatchFile(const fs::path& path, const fs::path& folder,
                                           fs::file_time_type submitted, const v1::Report& report);

}  // namespace twinrun

#endif  // CLIENT_COMMANDS_PATCH_FILE_H_
