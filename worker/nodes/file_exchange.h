// Gives the nodes of a run each other's files, as their cluster's shared file system would. Each
// has a private layer, so a rank could otherwise not load the checkpoint that rank 0 has saved.
//
// Ranks ask for an exchange on both sides of each barrier, and the worker makes one between phases.
// So what a node has written before a barrier, every node can read after it.

#ifndef WORKER_NODES_FILE_EXCHANGE_H_
#define WORKER_NODES_FILE_EXCHANGE_H_

#include <atomic>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "worker/nodes/changed_files.h"
#include "worker/output/server_link.h"

namespace twinrun {

// Thread-safe. The constructor's arguments must outlive it.
class FileExchange {
 public:
  // Makes a call to the server, again and again if that may help.
  using Retry = std::function<absl::Status(absl::FunctionRef<absl::Status()>)>;

  FileExchange(const RunFolder& run, const v1::Assignment& assignment, ServerLink& server,
               Retry retry);
  ~FileExchange();

  // From now on, answers the ranks' requests at a socket in the run's scratch folder.
  absl::Status Serve(const fs::path& scratch);
  // Says under which folder the worker finds the run's file system.
  void SetRoot(const fs::path& seen);

  absl::Status Give();
  absl::Status Take();
  // The first failure of any exchange, after which the nodes may not have had the same files.
  absl::Status failure() const;

  bool IsAnotherNodes(const fs::path& own) const;

 private:
  absl::Status Flush();
  absl::Status TakeAll();
  void Answer(const Fd& listener);

  const v1::Lease lease_;
  ServerLink& server_;
  const Retry retry_;
  mutable absl::Mutex mutex_;
  ChangedFiles changes_;
  fs::path seen_;
  absl::Status failure_;
  // What has not been sent yet, and how many bytes have.
  std::string unsent_;
  int64_t sent_ = 0;
  // For each node: how many bytes have come, and those that make no whole message yet.
  std::vector<int64_t> offsets_;
  std::vector<std::string> pending_;
  std::atomic<bool> closing_ = false;
  std::thread thread_;
};

}  // namespace twinrun

#endif  // WORKER_NODES_FILE_EXCHANGE_H_
