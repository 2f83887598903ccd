// Hands queued runs to workers under leases, and keeps the state of jobs and runs. It does not
// depend on audits or on gRPC, and never waits for a worker or for work.

#ifndef SERVER_SCHEDULING_SCHEDULER_H_
#define SERVER_SCHEDULING_SCHEDULER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "platform/limits.h"
#include "server/scheduling/job_secrets.h"
#include "server/scheduling/queue.h"
#include "server/storage/store.h"
#include "twinrun/v1/job.pb.h"
#include "twinrun/v1/job_service.pb.h"
#include "twinrun/v1/worker_service.pb.h"

namespace twinrun {

// What a job's audit asks for. Runs are identified by name, and what is already done is skipped.
struct JobUpdate {
  std::vector<v1::RunPlan> start;
  std::vector<v1::RunPlan> again = {};
  std::map<std::string, int64_t> stop_after;
  std::vector<std::string> cancel;
  // A final report ends the job.
  v1::Report report;
  // The job ends because its owner died.
  bool interrupted = false;
};

// A job before and after a change that has been stored. A new job's `before` is empty.
struct JobChange {
  const v1::Job& before;
  const v1::Job& after;
  // The report that was stored with the change, if any.
  const v1::Report* report = nullptr;
};

// Thread-safe. Each change to a job is one transaction, so one that fails leaves the job as it was.
// Everything in memory, except the workers and the submitters' turns, is read from the store. So a
// new scheduler on the same store carries on, and gives workers a whole lease to come back.
class Scheduler {
 public:
  struct Options {
    // The scheduler hands out only the runs of jobs that this owner has. See ownership.h.
    std::string owner;
    // A worker that is not heard from for this long loses its runs.
    absl::Duration lease;
    std::function<absl::Time()> now;
    // Called after each change to a job, in their order. It must not call the scheduler.
    std::function<void(const JobChange&)> changed = [](const JobChange&) {};
    // A run is given up after this many workers have been lost with it.
    int attempts = kDefaultAttempts;
    // The most open jobs that one submitter may have.
    int queue_limit = kDefaultQueueLimit;
    absl::Duration start_gap = kStartGap;
    // The folder for JobSecrets. If it is empty, secrets are kept only in memory.
    fs::path secrets_folder = {};
  };
  struct Worker {
    // The worker's latest poll, and when it arrived.
    v1::PollRequest request;
    absl::Time heard;
    Load load;
    // Its load is known and it is waiting for orders, so another worker's poll may give it a node.
    bool is_listening = false;
    // Grows with each change to the orders for the worker's runs. See HasNews.
    int64_t news = 0;
  };
  struct Totals {
    int64_t open_jobs = 0;
    Queue::Totals queue;
  };

  Scheduler(Store& store, Options options);

  // Those that open or cancel a job, and an Update with a final report, write to the audit log.
  //
  // Queues a job. The spec must have its defaults filled in, and is stored without its secrets. A
  // second call with the same request id returns the first one's job.
  absl::StatusOr<v1::Job> Submit(const std::string& who, v1::JobSpec spec, const v1::Source& source,
                                 std::string_view request_id);
  // Opens a job that has ended, with a changed spec, and becomes its owner. Its runs stay. A second
  // call with the same request id only returns the job. Its secrets must be given again.
  absl::StatusOr<v1::Job> Reopen(
      const std::string& who, std::string_view job, std::string_view request_id,
      absl::FunctionRef<absl::StatusOr<v1::JobSpec>(const v1::JobSpec&)> change,
      const SecretValues& secrets = {});
  // Reopens a record as JobService.RecheckJob says. `spec` and `recheck` must be complete.
  absl::StatusOr<v1::Job> Recheck(const std::string& who, std::string_view job,
                                  std::string_view request_id, v1::JobSpec spec,
                                  v1::Recheck recheck);
  // Returns the part's run, as JobService.StartPart says. The request's spec must be complete.
  absl::StatusOr<v1::Run> StartPart(const std::string& who, const v1::StartPartRequest& request);
  absl::StatusOr<v1::Job> Cancel(const std::string& who, std::string_view job);
  absl::Status Update(std::string_view job, const JobUpdate& update);
  // Ends every run of a job whose owner has died.
  absl::StatusOr<v1::Job> Abandon(std::string_view job);

  // Notes that the worker is alive, which renews its leases.
  absl::Status Hear(const v1::PollRequest& request);
  // Notes that the worker has broken its poll off, as it does when it ends.
  void MissWorker(const std::string& worker);
  // Notes that the command which records a part is alive.
  void HearOfPart(const v1::Run& part);
  // Returns new assignments and changed orders for the worker. The response is often empty.
  absl::StatusOr<v1::PollResponse> Instruct(const v1::PollRequest& request);
  // Whether Instruct may have something new for the worker. `seen` is the caller's copy of
  // Worker::news, which this updates. It does not read the store.
  bool HasNews(const std::string& worker, int64_t& seen);
  // These give ABORTED for a lease that has been lost.
  absl::StatusOr<std::shared_ptr<const v1::Run>> HeldRun(const v1::Lease& lease);
  absl::Status Progress(const v1::Lease& lease, int64_t steps);
  absl::Status ReportNode(const v1::Lease& lease, const v1::NodeState& state);
  absl::Status Finish(const v1::Lease& lease, const v1::RunOutcome& outcome, int64_t steps = 0);

  // Call these two periodically. ExpireLeases takes back the runs of workers that have gone quiet,
  // and Refresh reads what other processes have done to the owner's jobs.
  absl::Status ExpireLeases();
  absl::Status Refresh();
  // Gives every worker a whole lease to be heard in, for use after the server itself was paused.
  // Call it only from the thread that calls ExpireLeases.
  void RestartLeases() { started_ = options_.now(); }

  // The remaining methods answer from memory, which holds only the owner's open jobs.
  //
  // Returns the ids of the jobs that have changed or ended since the last call.
  std::set<int64_t> TakeChanged();
  // Empty unless the job is open and the owner's.
  std::optional<int64_t> Revision(std::string_view job);
  // These three call the Queue's methods of the same names.
  std::string WhyUnservable(const v1::Job& job);
  std::vector<int64_t> Front(size_t count);
  Totals Count();
  std::vector<Worker> Workers();
  // Returns one machine of each kind that the standing workers have, in the order of their ids.
  std::vector<v1::Machine> Machines();

  const Options& options() const { return options_; }

 private:
  using Change = absl::FunctionRef<absl::Status(Tables&, v1::Job&)>;
  using RunChange = absl::FunctionRef<void(const v1::Job&, v1::Run&)>;
  // A call of ChangeHeldRun that waits for its turn.
  struct HeldChange;

  // The one way in which an open job or its runs change.
  absl::StatusOr<v1::Job> ChangeJob(std::string_view id, Change change, Sync sync = Sync::kNow,
                                    const v1::Report* report = nullptr);
  // Stores a change that may open a job, and makes this its owner. `change` finds the job itself,
  // and leaves it as it was stored in its second argument and as it is to be in its third.
  absl::StatusOr<v1::Job> OpenJob(
      absl::FunctionRef<absl::Status(Tables&, v1::Job&, v1::Job&)> change);
  static absl::Status CheckSource(Tables& tables, const v1::Source& source);
  // Calls for one run that arrive together share a write, since each write stores all its nodes.
  absl::Status ChangeHeldRun(const v1::Lease& lease, Sync sync, RunChange change);
  // Brings memory up to date with one of the owner's jobs.
  void Remember(const v1::Job& job);
  // Tells the workers of the job's runs what a change means for them.
  void Notify(const v1::Job& before, const v1::Job& after);
  // The caller must hold `mutex_`.
  std::optional<Queue::Placement> NextFor(const v1::PollRequest& request, const Load& load) const;
  absl::Status Assign(const v1::PollRequest& request, Load& load, v1::PollResponse& response);
  // Returns the machines of the workers that take runs of any job. The caller must hold `mutex_`.
  std::vector<const v1::Machine*> OpenMachines() const;

  Store& store_;
  const Options options_;
  absl::Time started_;
  // Held while a batch of `held_changes_` is written. Lock it before `writing_`.
  absl::Mutex batching_;
  // Held from a write to the store until memory agrees with it. Lock it before `mutex_`.
  absl::Mutex writing_;
  std::optional<int64_t> outside_version_;

  absl::Mutex mutex_;
  std::map<std::string, Worker> workers_;
  // When each part that is being recorded was last heard of, by its run's id.
  std::map<std::string, absl::Time> parts_heard_;
  // Both are keyed by the run's id. The first has runs that are under way on several workers.
  std::map<std::string, std::shared_ptr<const v1::Run>> across_nodes_;
  std::map<std::string, std::vector<HeldChange*>> held_changes_;
  // The revision of each open job, by its id.
  std::map<int64_t, int64_t> open_;
  std::map<std::string, int> open_by_submitter_;
  std::set<int64_t> changed_;
  Queue queue_{options_.start_gap};
  JobSecrets secrets_{options_.secrets_folder};
};

}  // namespace twinrun

#endif  // SERVER_SCHEDULING_SCHEDULER_H_
