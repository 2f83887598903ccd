// Connects audits to the scheduler. When a job changes, its audit plans the next runs and updates
// the report, and the scheduler applies the result.

#ifndef SERVER_SCHEDULING_AUDITOR_H_
#define SERVER_SCHEDULING_AUDITOR_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "audit/audit.h"
#include "server/scheduling/scheduler.h"
#include "server/storage/run_files.h"
#include "server/storage/store.h"

namespace twinrun {

// Not thread-safe. A job that fails to advance is tried again at the next call.
class Auditor {
 public:
  Auditor(Store& store, Scheduler& scheduler, const RunFiles& files, const fs::path& home)
      : store_(store), scheduler_(scheduler), files_(files), home_(home) {}

  // Advances each of the scheduler's own jobs that has changed.
  absl::Status AdvanceJobs();

  // Ends the jobs of embedded servers that have died, each with a report of what it had compared.
  absl::Status InterruptOrphans();

 private:
  absl::Status AdvanceJob(int64_t number);
  // Returns whether the job has ended.
  absl::StatusOr<bool> Advance(Audit& audit, const v1::Job& job, bool interrupted);

  Store& store_;
  Scheduler& scheduler_;
  const RunFiles& files_;
  fs::path home_;
  // The audits of running jobs, by job id.
  std::map<int64_t, std::unique_ptr<Audit>> audits_;
  std::set<int64_t> due_;
  // By job id, the SteadyTime at which its files first could not be read.
  std::map<std::string, absl::Duration> unreadable_since_;
  std::vector<v1::Machine> machines_;
};

}  // namespace twinrun

#endif  // SERVER_SCHEDULING_AUDITOR_H_
