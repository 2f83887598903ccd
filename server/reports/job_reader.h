// Answers questions about jobs and their runs, from the store and their files.

#ifndef SERVER_REPORTS_JOB_READER_H_
#define SERVER_REPORTS_JOB_READER_H_

#include "absl/status/statusor.h"
#include "audit/audit.h"
#include "audit/history/stored_runs.h"
#include "audit/report/sections/document.h"
#include "server/auth/access.h"
#include "server/storage/run_files.h"
#include "server/storage/store.h"
#include "twinrun/v1/job_service.pb.h"

namespace twinrun {

// Thread-safe. Most methods implement the RPC of the same name in twinrun.v1.JobService. Callers
// read stored jobs through this class, which hides the secrets of jobs from the first release.
class JobReader {
 public:
  JobReader(Store& store, const RunFiles& files);

  // Gives audits access to runs' files and to chunks. It is valid while the store and the files
  // are.
  const AuditContext& audit_context() const { return context_; }

  absl::StatusOr<v1::Job> GetJob(const std::string& job) const;
  absl::StatusOr<v1::ListJobsResponse> ListJobs(const v1::ListJobsRequest& request) const;
  absl::StatusOr<v1::Report> GetReport(const std::string& job) const;
  absl::StatusOr<std::string> ReadLog(const v1::ReadLogRequest& request) const;
  // A caller who may not read both jobs' source learns only which files differ.
  absl::StatusOr<v1::Report> CompareRuns(const v1::CompareRunsRequest& request,
                                         const Caller& caller) const;
  absl::StatusOr<v1::GetHistoryResponse> GetHistory(const v1::GetHistoryRequest& request) const;
  absl::StatusOr<v1::ReadScalarsResponse> ReadScalars(const v1::ReadScalarsRequest& request) const;

  // Returns the job's snapshot without files of credentials. It is empty if the job has none.
  absl::StatusOr<v1::Snapshot> SnapshotOf(const v1::Job& job) const;
  std::vector<LogTail> LogTails(const v1::Job& job, const v1::Report& report) const;

 private:
  absl::StatusOr<StoredRun> Find(const v1::RunName& name) const;

  Store& store_;
  const RunFiles& files_;
  AuditContext context_;
};

}  // namespace twinrun

#endif  // SERVER_REPORTS_JOB_READER_H_
