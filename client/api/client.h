// The C++ client of a twinrun server.

#ifndef CLIENT_API_CLIENT_H_
#define CLIENT_API_CLIENT_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "platform/files.h"
#include "platform/net/address.h"
#include "twinrun/v1/admin_service.pb.h"
#include "twinrun/v1/evidence_service.pb.h"
#include "twinrun/v1/job_service.pb.h"

namespace twinrun {

// The methods mirror twinrun.v1.JobService, AdminService and EvidenceService. A Client owns its
// connection and is thread-safe. It stays usable after an error; a timed-out call may have worked.
class Client {
 public:
  static absl::StatusOr<std::unique_ptr<Client>> Connect(const Endpoint& server);
  virtual ~Client() = default;

  virtual absl::StatusOr<v1::FindMissingChunksResponse> FindMissingChunks(
      const v1::FindMissingChunksRequest& request) = 0;
  virtual absl::Status PutChunks(const v1::PutChunksRequest& request) = 0;
  // Returns the snapshot's id.
  virtual absl::StatusOr<std::string> PutSnapshot(const v1::Snapshot& snapshot) = 0;

  virtual absl::StatusOr<v1::Job> Submit(const v1::JobSpec& spec, const v1::Source& source) = 0;
  virtual absl::StatusOr<v1::Job> Job(const std::string& job) = 0;
  // Returns up to `limit` jobs, newest first, of those that `request` selects.
  virtual absl::StatusOr<std::vector<v1::Job>> Jobs(int limit, v1::ListJobsRequest request) = 0;
  // Calls `changed` with each state of the job and returns the last. Survives a server's restart.
  virtual absl::StatusOr<v1::Job> Watch(const std::string& job,
                                        absl::FunctionRef<void(const v1::Job&)> changed) = 0;
  virtual absl::StatusOr<v1::Job> Cancel(const std::string& job) = 0;
  virtual absl::StatusOr<std::string> ReadLog(const v1::ReadLogRequest& request) = 0;
  virtual absl::StatusOr<v1::Report> Report(const std::string& job) = 0;
  virtual absl::StatusOr<v1::ListWorkersResponse> Workers() = 0;

  virtual absl::StatusOr<v1::Job> AddSeeds(const std::string& job, int seeds,
                                           const std::map<std::string, std::string>& secrets) = 0;
  virtual absl::StatusOr<v1::Report> CompareRuns(const v1::CompareRunsRequest& request) = 0;
  virtual absl::StatusOr<v1::GetHistoryResponse> History(const std::string& job) = 0;
  virtual absl::StatusOr<v1::ReadScalarsResponse> ReadScalars(
      const v1::ReadScalarsRequest& request) = 0;

  virtual absl::StatusOr<v1::StartPartResponse> StartPart(const v1::StartPartRequest& request) = 0;
  virtual absl::Status AppendPart(const v1::AppendPartRequest& request) = 0;
  virtual absl::StatusOr<v1::Job> Recheck(const v1::RecheckJobRequest& request) = 0;

  virtual absl::StatusOr<v1::CreateTokenResponse> CreateToken(
      const v1::CreateTokenRequest& request) = 0;
  virtual absl::StatusOr<v1::ListTokensResponse> Tokens() = 0;
  virtual absl::Status RevokeToken(const std::string& name) = 0;
  virtual absl::StatusOr<v1::ReadAuditLogResponse> AuditLogAfter(int64_t number) = 0;
  virtual absl::Status ClearSuspect(const std::string& device) = 0;
  virtual absl::Status DeleteJob(const std::string& job) = 0;
  virtual absl::StatusOr<v1::CollectGarbageResponse> CollectGarbage(
      const v1::CollectGarbageRequest& request) = 0;

  virtual absl::Status Export(
      const v1::ExportJobRequest& request,
      absl::FunctionRef<absl::Status(const v1::ExportJobResponse&)> take) = 0;
  virtual absl::Status RecordSignOff(const std::string& envelope) = 0;
  virtual absl::StatusOr<v1::ListKeysResponse> Keys() = 0;
  virtual absl::StatusOr<v1::RotateKeyResponse> RotateKey() = 0;
};

inline bool HasEnded(const v1::Job& job) { return job.has_end_time(); }

}  // namespace twinrun

#endif  // CLIENT_API_CLIENT_H_
