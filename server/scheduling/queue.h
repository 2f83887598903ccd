// Decides which queued run a worker starts next. It is an in-memory index of the store, so that the
// decision takes no longer with a long queue. Submitters take turns, each with their oldest job.

#ifndef SERVER_SCHEDULING_QUEUE_H_
#define SERVER_SCHEDULING_QUEUE_H_

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "server/scheduling/seating.h"
#include "twinrun/v1/job.pb.h"
#include "twinrun/v1/worker_service.pb.h"

namespace twinrun {

// Runs of a job start at least this far apart, so that no two share a seed taken from the clock.
inline constexpr absl::Duration kStartGap = absl::Milliseconds(1100);

// Not thread-safe.
class Queue {
 public:
  struct Placement {
    int64_t job;
    // The placement is valid only while the job has this revision.
    int64_t revision;
    // The run's index in Job.runs.
    int run_index;
    // One for each of its workers.
    std::vector<Seat> seats;
  };
  struct Totals {
    int64_t runs = 0;
    // Jobs that none of the machines could serve.
    int64_t unservable = 0;
    absl::Time oldest = absl::InfiniteFuture();
  };
  using Machines = std::span<const v1::Machine* const>;

  explicit Queue(absl::Duration start_gap) : start_gap_(start_gap) {}

  // Replaces what the queue knows of the job.
  void Put(const v1::Job& job);
  void Remove(int64_t job);

  // Returns the run that the worker is to start or take part in. `others` lists the other workers
  // that could share a run with it, and is called only for a run that needs to know.
  std::optional<Placement> Next(const Offer& offer, absl::FunctionRef<std::vector<Offer>()> others,
                                absl::Time now) const;

  // Notes that a run of the submitter has started, so that the other submitters go first.
  void TakeTurn(const std::string& submitter) { last_turn_[submitter] = ++turns_; }

  // Returns up to `count` job ids: every submitter's oldest, then everyone's second, and so on.
  std::vector<int64_t> Front(size_t count) const;

  // Whether the job has a queued run that the machine could start once it is idle.
  bool CouldServe(int64_t job, const v1::Machine& machine) const;
  // Explains why none of the machines can serve the job. Empty if one can, or if no run is queued.
  std::string WhyUnservable(const v1::Job& job, Machines machines) const;
  Totals Count(Machines machines) const;

 private:
  // A job that has queued runs.
  struct Claim {
    std::string submitter;
    int64_t revision = 0;
    // The index and the need of the first queued run for each kind of machine.
    std::vector<std::pair<int, Need>> wants = {};
    // Hosts on which no other run of the job may start, as twins would share ports and GPU memory.
    std::vector<std::string> busy_hosts = {};
    absl::Time last_start = absl::InfinitePast();
    // The worker that has files for the next run, and until when the others leave the run to it.
    std::string preferred_worker = {};
    absl::Time preferred_until = absl::InfinitePast();
    // The workers of the job's last run, in the order of their nodes.
    std::vector<std::string> last_workers = {};
    int runs = 0;
    absl::Time since = absl::InfiniteFuture();

    bool FitsIdle(const v1::Machine& machine) const;
  };
  // A job's id, and the index of a run in it.
  using Entry = std::pair<int64_t, int>;
  // One submitter's waiting lines. There is one for each need, with the oldest job first.
  using Lines = std::map<Need, std::set<Entry>>;

  static Claim ClaimOf(const v1::Job& job);
  bool MayStart(const Claim& claim, const v1::PollRequest& worker, absl::Time now) const;
  std::vector<const Lines*> InTurn() const;
  // Returns the first run that may start now from each line that the worker could serve.
  std::map<Entry, const Need*> Candidates(const Lines& lines, const v1::PollRequest& worker,
                                          absl::Time now) const;

  absl::Duration start_gap_;
  std::map<int64_t, Claim> claims_;
  // By submitter.
  std::map<std::string, Lines> lines_;
  // How many runs have started, and for each submitter that count when their latest run started.
  int64_t turns_ = 0;
  std::map<std::string, int64_t> last_turn_;
};

}  // namespace twinrun

#endif  // SERVER_SCHEDULING_QUEUE_H_
