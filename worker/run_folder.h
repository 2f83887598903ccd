// Lays out a run's private copy of the job's folder.

#ifndef WORKER_RUN_FOLDER_H_
#define WORKER_RUN_FOLDER_H_

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "platform/files.h"
#include "twinrun/v1/job.pb.h"
#include "twinrun/v1/snapshot.pb.h"

namespace twinrun {

struct RunFolder {
  // All that is the run's own. It holds `root` deep enough for links such as ../data.
  fs::path top;
  // The copy of the snapshot's root.
  fs::path root;
  // Where the command runs.
  fs::path folder;
  // Whether a virtual environment of the user's is linked in.
  bool has_environment = false;
};

// Gives the first chunks of those asked for, and at least one.
using ChunkFetcher =
    absl::FunctionRef<absl::StatusOr<std::vector<std::string>>(const std::vector<std::string>&)>;

// Unpacks the snapshot under the empty folder `top`, and links the job's data. Whatever the
// snapshot holds, nothing is written outside `top`.
absl::StatusOr<RunFolder> MakeRunFolder(const fs::path& top, const v1::Job& job,
                                        const v1::Snapshot& snapshot, ChunkFetcher fetch);

// Where a path of the spec is on the submitter's side.
fs::path OriginalPath(const v1::Job& job, const fs::path& path);

// Of the snapshot's paths and contents, whenever they were written.
std::string CodeSha256(const v1::Snapshot& snapshot);

// A path in the text that exists beside the job's own folder but not in the copy, or nothing.
std::string FindPathLeftOut(std::string_view text, const v1::Job& job, const RunFolder& run);

}  // namespace twinrun

#endif  // WORKER_RUN_FOLDER_H_
