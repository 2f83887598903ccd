// Watches a command that has been started, and decides when its processes must end.

#ifndef WORKER_RUN_WATCH_H_
#define WORKER_RUN_WATCH_H_

#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "platform/clock.h"
#include "twinrun/v1/run.pb.h"
#include "twinrun/v1/spec.pb.h"
#include "worker/nodes/other_nodes.h"
#include "worker/output/run_output.h"
#include "worker/probe/probe_notes.h"
#include "worker/process/process.h"

namespace twinrun {

// The constructor's arguments must outlive it. `others` is null unless the run spans workers. Not
// thread-safe.
class RunWatch {
 public:
  RunWatch(const v1::JobSpec& spec, Process& process, RunOutput& output, ProbeNotes& notes,
           OtherNodes* others);

  // Waits briefly, checks the run, and ends it if due. Returns false once its processes are gone.
  bool Step();

  // Ends the run, unless it is ending already.
  void End(v1::RunOutcome::End end);

  // Sets how the run ended and how long it took. Call it after Step has returned false.
  void Conclude(v1::RunOutcome& outcome) const;

 private:
  // Returns the time since the start, on a monotonic clock.
  absl::Duration Elapsed() const;
  void DumpStacks();
  // Returns whether this node's streams have all stopped, or will not, and notes those that did
  // not.
  bool HasSettled(const std::vector<Descendant>& members, absl::Duration since_step);
  void EndStopped(const std::vector<Descendant>& members, absl::Duration since_step);
  void EndStragglers(const std::vector<Descendant>& members, absl::Duration since_exit);

  const v1::JobSpec& spec_;
  Process& process_;
  RunOutput& output_;
  ProbeNotes& notes_;
  OtherNodes* others_;
  const absl::Duration start_ = SteadyTime();
  absl::Duration last_step_;
  absl::Duration last_activity_;
  absl::Duration last_inspection_;
  std::optional<absl::Duration> exit_;
  // When this node first heard that the run had stopped, and that another node had failed.
  std::optional<absl::Duration> stop_;
  std::optional<absl::Duration> failure_;
  bool has_settled_ = false;
  std::optional<v1::RunOutcome::End> end_;
};

}  // namespace twinrun

#endif  // WORKER_RUN_WATCH_H_
