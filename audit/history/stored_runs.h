// Compares any two runs that have ended, of one job or of two.

#ifndef AUDIT_HISTORY_STORED_RUNS_H_
#define AUDIT_HISTORY_STORED_RUNS_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "audit/audit.h"
#include "twinrun/v1/job_service.pb.h"

namespace twinrun {

struct StoredRun {
  v1::Job job;
  v1::Run run;
};

// Parses "JOB" or "JOB/RUN".
v1::RunName ParseRunName(std::string_view text);

// An empty name picks the job's first run. Fails if there is no such run, or it has not ended.
absl::StatusOr<StoredRun> PickRun(v1::Job job, std::string_view name);

// Runs are named JOB/RUN. The report has no diff of the code, and its job is the second run's.
v1::Report CompareStoredRuns(const StoredRun& first, const StoredRun& second,
                             const AuditContext& context);

// Lists the differences in command, seed, profile and environment, then those of the fingerprints.
std::vector<v1::FingerprintDifference> DiffRuns(const StoredRun& first, const StoredRun& second);

}  // namespace twinrun

#endif  // AUDIT_HISTORY_STORED_RUNS_H_
