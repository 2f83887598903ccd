// Writes a job's evidence as a signed BagIt bag.

#ifndef AUDIT_EVIDENCE_EXPORT_H_
#define AUDIT_EVIDENCE_EXPORT_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "audit/audit.h"
#include "audit/job/secrets.h"
#include "audit/report/sections/document.h"
#include "platform/crypto/signing.h"
#include "platform/files.h"
#include "twinrun/v1/evidence.pb.h"
#include "twinrun/v1/snapshot.pb.h"

namespace twinrun {

// Call each method once, in the order below, from one thread. The caller owns the folder, which is
// left partly written after a failure.
class Export {
 public:
  // The contents that are exported only on request.
  struct Extras {
    // Null for no source.
    const v1::Snapshot* source = nullptr;
    bool logs = false;
    bool reproducers = false;
  };

  // The job has ended. `folder` is empty.
  Export(const v1::Job& job, const v1::Report& report, const Extras& extras, fs::path folder);

  // Returns DATA_LOSS if the written runs do not reproduce the report, as `verify` would then fail.
  absl::Status WriteRuns(const AuditContext& context);
  // `log` ends with the export's own entry.
  absl::Status WriteReport(const v1::LogExcerpt& log, const std::vector<LogTail>& logs,
                           const PublicKey& key);
  // The signature also covers any files that the caller has put under data/.
  absl::Status Sign(const PrivateKey& key, absl::Time now);

 private:
  absl::Status WriteRun(const v1::Run& run, const AuditContext& context);
  absl::Status CopyRunFile(const fs::path& from, const fs::path& to);
  absl::Status Put(const std::string& path, std::string_view bytes) const;

  Secrets secrets_;
  // The job and the report as exported, without secrets or the extras that were not requested.
  v1::Job job_;
  v1::Report report_;
  Extras extras_;
  fs::path folder_;
  v1::LogHead head_;
};

}  // namespace twinrun

#endif  // AUDIT_EVIDENCE_EXPORT_H_
