// Keeps the service's signing keys, makes exports, and records sign-offs.

#ifndef SERVER_REPORTS_NOTARY_H_
#define SERVER_REPORTS_NOTARY_H_

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "platform/crypto/signing.h"
#include "server/reports/job_reader.h"
#include "twinrun/v1/evidence_service.pb.h"

namespace twinrun {

// Thread-safe. The methods implement twinrun.v1.EvidenceService, and write to the audit log.
class Notary {
 public:
  Notary(Store& store, const RunFiles& files, std::function<absl::Time()> now)
      : store_(store), files_(files), jobs_(store, files), now_(std::move(now)) {}

  // Returns a temporary folder that holds the export, as a BagIt bag.
  absl::StatusOr<TemporaryFolder> ExportJob(const std::string& who,
                                            const v1::ExportJobRequest& request) const;
  absl::Status RecordSignOff(const std::string& who, std::string_view envelope) const;
  // The first key is made when it is first asked for.
  absl::StatusOr<std::vector<v1::SigningKey>> Keys() const;
  absl::StatusOr<v1::SigningKey> RotateKey(const std::string& who) const;

 private:
  absl::StatusOr<v1::SigningKey> AddKey(Tables& tables, const std::string& who) const;
  absl::StatusOr<PrivateKey> KeyInUse(Tables& tables) const;
  absl::StatusOr<TemporaryFolder> MakeFolder() const;

  Store& store_;
  const RunFiles& files_;
  JobReader jobs_;
  std::function<absl::Time()> now_;
};

}  // namespace twinrun

#endif  // SERVER_REPORTS_NOTARY_H_
