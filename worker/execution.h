// One attempt at one run, from fetching its snapshot to reporting how it ended.

#ifndef WORKER_EXECUTION_H_
#define WORKER_EXECUTION_H_

#include <atomic>
#include <memory>
#include <optional>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "platform/files.h"
#include "platform/secrets.h"
#include "twinrun/v1/worker_service.pb.h"
#include "worker/job_memory.h"
#include "worker/output/server_link.h"
#include "worker/probe/launch.h"
#include "worker/probe/probe_notes.h"
#include "worker/workspace/left_files.h"

namespace twinrun {

// What all runs of a worker share.
struct Workplace {
  ServerLink& server;
  v1::Machine machine;
  fs::path installation;
  // twinrun's home folder, which holds cache/.
  fs::path home;
  Site site;
  Environment environment;
  // If set, a run whose spec asks for no number of GPUs sees all of them.
  bool shares_gpus = false;
  // If set, a cluster may signal the worker and its runs at once, to make room for other jobs.
  bool can_be_preempted = false;
  // If set, the server has other workers, and runs keep their traces and wait if its disk is full.
  bool is_shared = false;
  mutable RecentJobs recent_jobs = {};
};

// Checks that a run could make its folders and write to them.
absl::Status CheckWorkplace(const Workplace& workplace);

// It carries out the run on its own thread, and reports any failure to the server as the run's
// outcome. `workplace` must outlive it. The methods are thread-safe.
class Execution {
 public:
  Execution(const Workplace& workplace, v1::Assignment assignment);
  // Ends the run if it is still going, and hands it back to the server.
  ~Execution();

  v1::Orders orders() const;
  void Obey(const v1::Orders& orders);
  // Whether the run's processes and folders are gone, and the server needs nothing more about it.
  bool done() const { return done_; }

 private:
  void Run();
  void Report(v1::FinishRequest& finish);
  absl::Status Execute(v1::RunOutcome& outcome);
  // Gets the weights of the other side of a diff, if the run is to go on from those.
  absl::Status FetchWeights(const fs::path& probe_folder);
  absl::Status FillWorkspace(Workspace& workspace, v1::Fingerprint& fingerprint);
  absl::Status RunPhases(const Workspace& workspace, Process& process, v1::RunOutcome& outcome);
  // Runs the command once. The files of all but the last phase get a `suffix`.
  absl::Status RunPhase(const v1::Assignment& phase, const std::string& suffix,
                        const Workspace& workspace, Process& process, v1::RunOutcome& outcome);
  // Reads the last phase's result files, if the plan asks for them and the run ended normally.
  void ReadResults(const Workspace& workspace, Process& process, const Launch& launch,
                   v1::RunOutcome& outcome, ProbeNotes& notes);
  void NoteFileUse(const Workspace& workspace, ProbeNotes& notes, v1::Fingerprint& fingerprint);
  // Repeats the call for as long as its failure is transient and the server still wants the run.
  absl::Status Retry(absl::FunctionRef<absl::Status()> call);
  bool Wanted() const;

  const Workplace& workplace_;
  // Only the run's own thread uses these. It also restores the secrets in the assignment.
  v1::Assignment assignment_;
  Secrets secrets_;
  Environment environment_;
  std::shared_ptr<JobMemory> memory_;
  std::optional<LeftFiles> left_;
  // The time at which the first phase was launched.
  absl::Time start_;
  mutable absl::Mutex mutex_;
  v1::Orders orders_;
  int64_t steps_ = 0;
  bool over_limit_ = false;
  std::atomic<bool> closing_ = false;
  std::atomic<bool> done_ = false;
  std::thread thread_;
};

}  // namespace twinrun

#endif  // WORKER_EXECUTION_H_
