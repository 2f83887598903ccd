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
#include "worker/machine/machine.h"
#include "worker/nodes/file_exchange.h"
#include "worker/nodes/other_nodes.h"
#include "worker/nodes/rendezvous.h"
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
  // It is asked for each run that spans workers, since a network may come up after the worker.
  std::function<OwnAddress()> address = nullptr;
  std::map<std::string, int> gpu_numbers = GpuNumbers();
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

  // execution_phases.cc has those from here to NoteFileUse.
  absl::Status RunPhases(const Workspace& workspace, Process& process, v1::RunOutcome& outcome);
  // Runs the command once. `number` counts the plan's earlier phases and then its main one.
  absl::Status RunPhase(const v1::Assignment& phase, int number, const Workspace& workspace,
                        Process& process, v1::RunOutcome& outcome);
  // Returns the phase's launch on this worker, once the run's other nodes are ready too. Returns
  // nothing if the run has ended meanwhile.
  absl::StatusOr<std::optional<Launch>> Place(const v1::Assignment& phase, int number,
                                              const Workspace& workspace);
  // Reads the last phase's result files, if the plan asks for them and the run ended normally.
  void ReadResults(const Workspace& workspace, Process& process, const Launch& launch,
                   v1::RunOutcome& outcome, ProbeNotes& notes);
  void NoteFileUse(const Workspace& workspace, ProbeNotes& notes, v1::Fingerprint& fingerprint);
  // The job is no audit, and its command runs in place for a record.
  bool IsLaunch() const { return assignment_.job().spec().audit() == v1::AUDIT_KIND_LAUNCH; }
  // Repeats the call for as long as its failure is transient and the server still wants the run.
  absl::Status Retry(absl::FunctionRef<absl::Status()> call);
  bool Wanted() const;

  static constexpr absl::Duration kDiskFullInterval = absl::Seconds(2);

  const Workplace& workplace_;
  // Only the run's own thread uses these. It also restores the secrets in the assignment.
  v1::Assignment assignment_;
  Secrets secrets_;
  Environment environment_;
  std::shared_ptr<JobMemory> memory_;
  std::optional<LeftFiles> left_;
  ReservedPort port_;
  // These two are set if the run spans workers, and the second only while it has a workspace.
  std::optional<OtherNodes> others_;
  std::optional<FileExchange> exchange_;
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
