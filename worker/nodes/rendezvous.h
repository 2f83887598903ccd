// Tells each node of a run where the others are, through its command and its variables.

#ifndef WORKER_NODES_RENDEZVOUS_H_
#define WORKER_NODES_RENDEZVOUS_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "platform/files.h"
#include "twinrun/v1/spec.pb.h"
#include "worker/process/process.h"

namespace twinrun {

struct Rendezvous {
  int nodes = 1;
  // Where node 0 can listen.
  std::string leader = "127.0.0.1";
  int port = 0;
};

// A port that was free. No other twinrun on this network takes it while the lock is open.
struct ReservedPort {
  int number = 0;
  Fd lock;
};

// Equal keys give the same port for as long as it is free, so that twins print and save the same.
absl::StatusOr<ReservedPort> ReservePort(const std::string& key);

// Fills the node's placeholders into the command, and returns the variables to set for it: the
// spec's that have placeholders, and those that torchrun and Lightning read, unless it has them.
Environment PlaceNode(const Rendezvous& rendezvous, int node, const v1::JobSpec& spec,
                      std::vector<std::string>& command);

// Returns a command that runs all the nodes on this machine. They divide `gpus`, the items of
// CUDA_VISIBLE_DEVICES, if there are enough.
std::vector<std::string> AllNodesHere(const fs::path& supervisor, const Rendezvous& rendezvous,
                                      const v1::JobSpec& spec,
                                      const std::vector<std::string>& command,
                                      const std::vector<std::string>& gpus);

// Where other machines reach this one.
struct OwnAddress {
  std::string address;
  // Empty if no interface has that address.
  std::string interface;
};

// `given` is the user's choice, or empty. The default is the address on the route to the server, or
// for a server on this machine the first that is not loopback.
OwnAddress FindOwnAddress(const std::string& given, const std::string& server_host);

}  // namespace twinrun

#endif  // WORKER_NODES_RENDEZVOUS_H_
