// Leads from a file back to the jobs that wrote it.

#ifndef AUDIT_HISTORY_WRITTEN_FILE_H_
#define AUDIT_HISTORY_WRITTEN_FILE_H_

#include <string_view>

#include "audit/audit.h"

namespace twinrun {

// Whether a part of the job wrote a file with that SHA-256, or a run whose results were read did.
bool WroteFile(const v1::Job& job, std::string_view sha256, const AuditContext& context);

}  // namespace twinrun

#endif  // AUDIT_HISTORY_WRITTEN_FILE_H_
