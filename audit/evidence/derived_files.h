// The files of an export that repeat what others hold, which `verify` therefore makes again.

#ifndef AUDIT_EVIDENCE_DERIVED_FILES_H_
#define AUDIT_EVIDENCE_DERIVED_FILES_H_

#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "platform/files.h"
#include "twinrun/v1/evidence.pb.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

// Gives every step's loss in a run's traces as CSV, a piece at a time.
absl::Status WriteLosses(const fs::path& run_folder,
                         absl::FunctionRef<absl::Status(std::string_view)> write);

v1::Digests DigestsOf(const v1::Report& report);

}  // namespace twinrun

#endif  // AUDIT_EVIDENCE_DERIVED_FILES_H_
