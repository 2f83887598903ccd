// Lays out what a run sees of the job's folder: the snapshot, and the files that stay in place.

#ifndef WORKER_WORKSPACE_RUN_FOLDER_H_
#define WORKER_WORKSPACE_RUN_FOLDER_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "platform/files.h"
#include "twinrun/v1/job.pb.h"
#include "twinrun/v1/snapshot.pb.h"
#include "worker/supervisor/protocol.h"
#include "worker/workspace/unpack.h"

namespace twinrun {

struct RunFolder {
  Protection protection = Protection::kNone;
  // As the worker sees it: the folder that holds all the run's own files.
  fs::path top;
  // As the run sees them: the snapshot's root, and where the command runs. With a view, they are
  // the user's own paths.
  fs::path root = {};
  fs::path folder = {};
  // Whether the folder has a virtual environment of the user's.
  bool has_environment = false;
  // What the user's folder had in place and this machine lacks, relative to the root.
  std::vector<std::string> lacking = {};

  bool has_view() const { return protection == Protection::kView; }
  // Returns where the worker finds the run's own copy of an absolute path that the run sees.
  fs::path Own(const fs::path& path) const;
};

// Fills the empty folder `top`. Whatever the snapshot and the job hold, nothing is written outside.
absl::StatusOr<RunFolder> MakeRunFolder(Protection protection, const fs::path& top,
                                        const v1::Job& job, const v1::Snapshot& snapshot,
                                        ChunkFetcher fetch);

// Where the snapshot's root, and a path of the spec, are on the submitter's side.
fs::path OriginalRoot(const v1::Job& job);
fs::path OriginalPath(const v1::Job& job, const fs::path& path);

// The real paths of the spec's allow_write.
std::vector<fs::path> WritablePaths(const v1::Job& job);

// Returns a path named in `text` that exists on the user's side but not for the run, or nothing.
// `seen` is the folder under which the worker finds the run's file system.
std::string FindPathLeftOut(std::string_view text, const v1::Job& job, const RunFolder& run,
                            const fs::path& seen);

}  // namespace twinrun

#endif  // WORKER_WORKSPACE_RUN_FOLDER_H_
