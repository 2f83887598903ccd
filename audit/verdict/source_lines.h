// Adds to each cause of a report the lines of the script around it.

#ifndef AUDIT_VERDICT_SOURCE_LINES_H_
#define AUDIT_VERDICT_SOURCE_LINES_H_

#include "audit/audit.h"
#include "twinrun/v1/snapshot.pb.h"

namespace twinrun {

// `file` is as the probe names it. For a notebook's cell, the cause gets the notebook and the cell.
void SetFileAndLine(std::string_view file, int line, v1::Cause& cause);
// Returns "train.py:6", or "train.ipynb:cell 2:6".
std::string FileAndLineOf(const v1::Cause& cause);

// `name` is relative to the job's folder.
absl::StatusOr<std::string> ReadSourceFile(const v1::Source& source, const v1::Snapshot& snapshot,
                                           const AuditContext& context, const std::string& name);

// The id of the snapshot that holds the code of a diff's side, where A is 0.
const std::string& SnapshotOfSide(const v1::Source& source, int side);

// For the places of a diff's sides. It needs the context's snapshots.
void AddSourceLinesOfSides(const v1::Source& source, const AuditContext& context, v1::Diff& diff);

// A cause whose file is not in the snapshot gets none.
void AddSourceLines(const v1::Source& source, const v1::Snapshot& snapshot,
                    const AuditContext& context, v1::Report& report);

}  // namespace twinrun

#endif  // AUDIT_VERDICT_SOURCE_LINES_H_
