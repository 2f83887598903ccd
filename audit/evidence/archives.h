// Zip and tar files. No other file knows libarchive.

#ifndef AUDIT_EVIDENCE_ARCHIVES_H_
#define AUDIT_EVIDENCE_ARCHIVES_H_

#include <string>

#include "absl/status/status.h"
#include "audit/audit.h"
#include "platform/files.h"
#include "twinrun/v1/snapshot.pb.h"

namespace twinrun {

// Writes the folder's files under one top folder, as BagIt asks.
absl::Status WriteZip(const fs::path& folder, const std::string& top, const fs::path& zip);

// Into an empty folder. INVALID_ARGUMENT for a file that is no zip or is damaged, and for one that
// holds a link, a path that leaves the folder, a name twice, or over 100 times its own size.
absl::Status Unzip(const fs::path& zip, const fs::path& folder);

absl::Status WriteSourceTar(const v1::Snapshot& snapshot, const AuditContext& context,
                            const fs::path& tar);

}  // namespace twinrun

#endif  // AUDIT_EVIDENCE_ARCHIVES_H_
