// Joins audits to the scheduler: shows each job's planner what has changed, and does as it says.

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

// Not thread-safe.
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
  // Of the jobs that have begun.
  std::map<int64_t, std::unique_ptr<Audit>> audits_;
  std::set<int64_t> due_;
  // By job, on the steady clock.
  std::map<std::string, absl::Duration> unreadable_since_;
  std::vector<v1::Machine> machines_;
};

}  // namespace twinrun

#endif  // SERVER_SCHEDULING_AUDITOR_H_
