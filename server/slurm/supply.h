// Keeps one worker in Slurm's queue for each run that could start.

#ifndef SERVER_SLURM_SUPPLY_H_
#define SERVER_SLURM_SUPPLY_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/monitoring/event_log.h"
#include "server/scheduling/scheduler.h"
#include "server/slurm/commands.h"
#include "server/storage/store.h"

namespace twinrun {

// Reads its workers from Slurm's queue at each pass, so a restarted server carries on with them.
class SlurmSupply {
 public:
  // `limit` is the most workers that wait or run at once.
  SlurmSupply(SlurmCommands slurm, int limit, Store& store, Scheduler& scheduler, EventLog& log)
      : slurm_(std::move(slurm)), limit_(limit), store_(store), scheduler_(scheduler), log_(log) {}

  // To be called often, by one thread. It asks Slurm only every few seconds, and never while
  // there is nothing to do.
  absl::Status Tick();

  // Returns Job.wait_reason for a job with a queued run. Thread-safe.
  std::string WaitReason(const v1::Job& job) const;

 private:
  // What is remembered about one job between passes.
  struct Known {
    // The ids of the job's allocations that have no run yet.
    std::set<std::string> idle;
    // The ids of those that have had a run, which are kept here since a lost run forgets its
    // worker.
    std::set<std::string> used;
    // The runs that had started, counting each attempt.
    int attempts = 0;
    // Workers in a row that could not be submitted, or that left with no run.
    int misses = 0;
    // Set when a worker left with no run, as the partition may have machines of several kinds.
    // Until this time, workers ask for the node of the job's first run.
    std::optional<absl::Time> pinned_until;
    absl::Time not_before = absl::InfinitePast();
    std::string trouble;
  };

  // Submits and cancels workers to match the job's startable runs, and returns its wait reason.
  absl::StatusOr<std::string> Supply(const v1::Job& job, const std::vector<Allocation>& own);
  // Records a failure to get a worker, and doubles the pause before the next try.
  void Miss(const v1::Job& job, const std::string& trouble);

  const SlurmCommands slurm_;
  const int limit_;
  Store& store_;
  Scheduler& scheduler_;
  EventLog& log_;
  absl::Time last_pass_ = absl::InfinitePast();
  std::vector<int64_t> front_;
  // How many allocations Slurm has. It starts at 1, so that the first pass asks Slurm.
  int allocations_ = 1;
  std::map<int64_t, Known> known_;

  mutable absl::Mutex mutex_;
  std::map<std::string, std::string> reasons_;
  std::string failure_;
  bool full_ = false;
};

}  // namespace twinrun

#endif  // SERVER_SLURM_SUPPLY_H_
