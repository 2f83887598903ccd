// One node's dealings with the others of a run that spans workers. They all go through the server.

#ifndef WORKER_NODES_OTHER_NODES_H_
#define WORKER_NODES_OTHER_NODES_H_

#include <functional>

#include "absl/status/status.h"
#include "twinrun/v1/worker_service.pb.h"
#include "worker/nodes/rendezvous.h"

namespace twinrun {

// Only the run's own thread uses it.
class OtherNodes {
 public:
  using Stage = v1::NodeState::Stage;

  // `report` hands a state to the server, and `heard` gives the latest Orders.nodes. `wanted` says
  // whether the run is still to go on.
  OtherNodes(std::function<absl::Status(const v1::NodeState&)> report,
             std::function<v1::NodeState()> heard, std::function<bool()> wanted)
      : report_(std::move(report)), heard_(std::move(heard)), wanted_(std::move(wanted)) {}

  // Waits until all nodes can start the phase, and sets the rendezvous's leader and port to node
  // 0's. Returns false if the run has failed elsewhere, or is no longer wanted.
  absl::StatusOr<bool> Begin(int phase, Rendezvous& rendezvous);

  // Notes that this node is at the stage, and returns whether all are.
  bool Reach(Stage stage);
  // These tell the others of this node, and return whether any has stopped, or all are stalled.
  bool AnyHasStopped(bool this_one);
  bool AllAreStalled(bool this_one);
  bool AnyHasFailed() const { return heard_().failed_phases() > own_.phase(); }

  // Notes that the phase is over here, and with `wait` returns only once it is everywhere.
  absl::Status End(bool has_failed, bool wait);

 private:
  absl::Status Report();
  bool HaveAllReached(Stage stage) const;
  void Await(Stage stage) const;

  std::function<absl::Status(const v1::NodeState&)> report_;
  std::function<v1::NodeState()> heard_;
  std::function<bool()> wanted_;
  v1::NodeState own_;
  // The state that the server has, serialized.
  std::string reported_;
};

}  // namespace twinrun

#endif  // WORKER_NODES_OTHER_NODES_H_
