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

// It learns of its workers from Slurm, so a restarted server carries on with them.
class SlurmSupply {
 public:
  // `limit` is the most workers that wait or run at once.
  SlurmSupply(SlurmCommands slurm, int limit, Store& store, Scheduler& scheduler, EventLog& log)
      : slurm_(std::move(slurm)), limit_(limit), store_(store), scheduler_(scheduler), log_(log) {}

  // To be called often, by one thread. It asks Slurm only every few seconds, and never while
  // there is nothing to do.
  absl::Status Tick();

  // For a job with a queued run. Thread-safe.
  std::string WaitReason(const v1::Job& job) const;

 private:
  struct Known {
    // Its workers that have no run yet.
    std::set<std::string> idle;
    // Those that have had one. A run that is lost no longer names its worker.
    std::set<std::string> used;
    // The runs that had started, counting each attempt.
    int attempts = 0;
    // Workers in a row that could not be submitted, or that left with no run.
    int misses = 0;
    // One has, so the partition may hold unlike machines.
    std::optional<absl::Time> pinned_until;
    absl::Time not_before = absl::InfinitePast();
    std::string trouble;
  };

  // Returns the job's wait reason.
  absl::StatusOr<std::string> Supply(const v1::Job& job, const std::vector<Allocation>& own);
  void Miss(const v1::Job& job, const std::string& trouble);

  const SlurmCommands slurm_;
  const int limit_;
  Store& store_;
  Scheduler& scheduler_;
  EventLog& log_;
  absl::Time last_pass_ = absl::InfinitePast();
  std::vector<int64_t> front_;
  // In Slurm. At first that is not known.
  int allocations_ = 1;
  std::map<int64_t, Known> known_;

  mutable absl::Mutex mutex_;
  std::map<std::string, std::string> reasons_;
  std::string failure_;
  bool full_ = false;
};

}  // namespace twinrun

#endif  // SERVER_SLURM_SUPPLY_H_
