// Reads and writes zip and tar files. It is the only user of libarchive.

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

// Unpacks into an empty folder. Returns INVALID_ARGUMENT if the zip is damaged, or holds a link, a
// path that leaves the folder, a name twice, or over 100 times its own size. After a failure, the
// folder may hold some of the files.
absl::Status Unzip(const fs::path& zip, const fs::path& folder);

absl::Status WriteSourceTar(const v1::Snapshot& snapshot, const AuditContext& context,
                            const fs::path& tar);

}  // namespace twinrun

#endif  // AUDIT_EVIDENCE_ARCHIVES_H_
