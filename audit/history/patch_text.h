// Writes a patch's edits as a unified diff, for `patch -p1` in the job's folder.

#ifndef AUDIT_HISTORY_PATCH_TEXT_H_
#define AUDIT_HISTORY_PATCH_TEXT_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "twinrun/v1/cause.pb.h"

namespace twinrun {

// `read` gives a file's bytes before the patch, by its path from the job's folder.
absl::StatusOr<std::string> PatchText(
    const v1::Patch& patch,
    absl::FunctionRef<absl::StatusOr<std::string>(const std::string&)> read);

}  // namespace twinrun

#endif  // AUDIT_HISTORY_PATCH_TEXT_H_
