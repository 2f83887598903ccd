// Lists the files and the lines in which two snapshots differ.

#ifndef AUDIT_HISTORY_CODE_DIFF_H_
#define AUDIT_HISTORY_CODE_DIFF_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "audit/audit.h"
#include "twinrun/v1/snapshot.pb.h"

namespace twinrun {

// Sets the report's `code_diff` and `more_files`.
absl::Status AddCodeDiff(const v1::Snapshot& first, const v1::Snapshot& second,
                         const AuditContext& context, v1::Report& report);

// The hunks of a unified diff, with three lines of context.
std::string DiffLines(std::string_view first, std::string_view second);

}  // namespace twinrun

#endif  // AUDIT_HISTORY_CODE_DIFF_H_
