// Makes one state, and one outcome, of those of a run's nodes.

#ifndef SERVER_SCHEDULING_NODE_OUTCOMES_H_
#define SERVER_SCHEDULING_NODE_OUTCOMES_H_

#include <string>

#include "twinrun/v1/run.pb.h"

namespace twinrun {

// Returns what the run's nodes are told of each other, as Orders.nodes describes it.
v1::NodeState CombinedState(const v1::Run& run);

// Gives the outcome's files their stored names, and its host the name that the server knows.
v1::RunOutcome OutcomeOfNode(v1::RunOutcome outcome, int node, const std::string& host);

// Every node must have its outcome. The run ends as the node did that failed first, if any failed.
v1::RunOutcome CombinedOutcome(const v1::Run& run);

}  // namespace twinrun

#endif  // SERVER_SCHEDULING_NODE_OUTCOMES_H_
