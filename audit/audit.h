// An audit is a planner. From a job's spec and the progress of its runs, it says which runs to
// start and stop, and what to report. It starts nothing and stores nothing itself.

#ifndef AUDIT_AUDIT_H_
#define AUDIT_AUDIT_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "twinrun/v1/job.pb.h"
#include "twinrun/v1/snapshot.pb.h"

namespace twinrun {

// What an audit may know besides its job.
struct AuditContext {
  // Lists the files with a given suffix that have arrived for a run's current attempt, oldest
  // first.
  std::function<std::vector<std::string>(const v1::Run&, std::string_view suffix)> files;
  // One machine of each kind that the connected workers have.
  std::vector<v1::Machine> machines;
  // The contents of a stored chunk, by its SHA-256.
  std::function<absl::StatusOr<std::string>(const std::string&)> chunk = nullptr;
  // A stored snapshot, by its id. It is null where there are none.
  std::function<absl::StatusOr<v1::Snapshot>(const std::string&)> snapshot = nullptr;
  // False where there are no journals, and only the verdict is wanted.
  bool finds_causes = true;
  // The present time, where runs are under way.
  absl::Time now = absl::InfinitePast();
  // Lists the standing workers, each by its id. It is null where there are none.
  std::function<std::map<std::string, v1::Machine>()> workers = nullptr;
};

// Runs are identified by name. Carrying out the same actions twice does no harm.
struct Actions {
  std::vector<v1::RunPlan> start;
  // Runs that were looks and have ended start again with these plans.
  std::vector<v1::RunPlan> again;
  std::map<std::string, int64_t> stop_after;
  std::vector<std::string> cancel;
  // If it is final, every run has ended and so has the job.
  v1::Report report;
};

// An instance serves one job, and one thread at a time. A failed run is reported, not an error.
class Audit {
 public:
  virtual ~Audit() = default;

  // An audit keeps state only to avoid reading traces again. A new one gives the same answer, so
  // a restarted server carries on from the store.
  virtual Actions Advance(const v1::Job& job, const AuditContext& context) = 0;
};

}  // namespace twinrun

#endif  // AUDIT_AUDIT_H_
