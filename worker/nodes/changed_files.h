// Finds what one node has changed among the files that its cluster would share, and makes another
// node's changes here. Shared are the job's folder and, with a view, network file systems.

#ifndef WORKER_NODES_CHANGED_FILES_H_
#define WORKER_NODES_CHANGED_FILES_H_

#include <map>
#include <set>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "platform/files.h"
#include "twinrun/v1/worker_service.pb.h"
#include "worker/workspace/run_folder.h"

namespace twinrun {

// No link is followed, so nothing outside the run's own files is read or written. Not thread-safe.
class ChangedFiles {
 public:
  // Takes the files as they are now for unchanged. `run` must outlive it.
  explicit ChangedFiles(const RunFolder& run);

  // Hands over each change since the last call, a folder before what it holds.
  absl::Status Collect(absl::FunctionRef<absl::Status(const v1::SharedFile&)> take);

  // Makes a change of that node's, unless this node has written the same file in this round. `seen`
  // is the folder under which the worker finds the run's file system.
  absl::Status Apply(int node, const v1::SharedFile& change, const fs::path& seen);

  // Call this once the other nodes' changes have been made, after which theirs are the newer.
  void EndRound() { ++round_; }

  // Whether the file, at the path where the worker finds it, is as another node wrote it.
  bool IsAnotherNodes(const fs::path& own) const;

 private:
  struct Stamp {
    v1::SharedFile::Kind kind = v1::SharedFile::KIND_REMOVED;
    int64_t size = 0;
    int64_t modified_ns = 0;
    bool operator==(const Stamp&) const = default;
  };

  static Stamp StampOf(const fs::path& own);
  // The keys here and below are paths as the run sees them.
  void List(const fs::path& path, std::map<fs::path, Stamp>& found) const;
  std::map<fs::path, Stamp> List() const;
  absl::Status Send(const fs::path& path, const Stamp& stamp,
                    absl::FunctionRef<absl::Status(const v1::SharedFile&)> take) const;

  const RunFolder& run_;
  std::map<fs::path, Stamp> known_;
  // The last round in which this node wrote each.
  std::map<fs::path, int64_t> written_;
  int64_t round_ = 0;
  std::set<fs::path> received_;
  // By node, the contents so far of the file that it is sending.
  std::map<int, std::pair<Fd, int64_t>> arriving_;
};

}  // namespace twinrun

#endif  // WORKER_NODES_CHANGED_FILES_H_
