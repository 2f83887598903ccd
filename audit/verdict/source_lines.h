// Adds to each cause of a report the lines of the script around it.

#ifndef AUDIT_VERDICT_SOURCE_LINES_H_
#define AUDIT_VERDICT_SOURCE_LINES_H_

#include "audit/audit.h"
#include "twinrun/v1/snapshot.pb.h"

namespace twinrun {

// A cause whose file is not in the snapshot gets none.
void AddSourceLines(const v1::Source& source, const v1::Snapshot& snapshot,
                    const AuditContext& context, v1::Report& report);

}  // namespace twinrun

#endif  // AUDIT_VERDICT_SOURCE_LINES_H_
