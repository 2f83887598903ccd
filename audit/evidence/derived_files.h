// Makes the files of an export that derive from its other files. `verify` makes them again.

#ifndef AUDIT_EVIDENCE_DERIVED_FILES_H_
#define AUDIT_EVIDENCE_DERIVED_FILES_H_

#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "platform/files.h"
#include "twinrun/v1/evidence.pb.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

// Passes the loss of every step in a run's traces to `write` as CSV, a piece at a time.
absl::Status WriteLosses(const fs::path& run_folder,
                         absl::FunctionRef<absl::Status(std::string_view)> write);

v1::Digests DigestsOf(const v1::Report& report);

}  // namespace twinrun

#endif  // AUDIT_EVIDENCE_DERIVED_FILES_H_
