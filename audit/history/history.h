// Tells, audit by audit, when a job's bits changed and what changed with them.

#ifndef AUDIT_HISTORY_HISTORY_H_
#define AUDIT_HISTORY_HISTORY_H_

#include <cstdint>
#include <map>
#include <string>

#include "audit/history/stored_runs.h"
#include "twinrun/v1/history.pb.h"

namespace twinrun {

// Whether `job` is an audit in the history of the job `of`.
bool IsInHistory(const v1::Job& of, const v1::Job& job);

// Compares each audit that it is given with the earlier ones. It is for one thread.
class History {
 public:
  // Add the audits oldest first. `first` is the job's first run, and `report` its final report.
  v1::HistoryEntry Add(StoredRun first, const v1::Report& report);

 private:
  struct Earlier {
    StoredRun run;
    std::string weights_digest;
  };

  // The latest audit that repeated, for each value of --steps.
  std::map<int64_t, Earlier> earlier_;
};

}  // namespace twinrun

#endif  // AUDIT_HISTORY_HISTORY_H_
