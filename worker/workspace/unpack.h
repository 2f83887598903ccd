// Writes out the files that a snapshot stores.

#ifndef WORKER_WORKSPACE_UNPACK_H_
#define WORKER_WORKSPACE_UNPACK_H_

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "platform/files.h"
#include "twinrun/v1/snapshot.pb.h"

namespace twinrun {

// Returns the contents of a prefix of the chunks asked for, with at least one chunk.
using ChunkFetcher =
    absl::FunctionRef<absl::StatusOr<std::vector<std::string>>(const std::vector<std::string>&)>;

// Whether a run finds the entry at the user's own path, and not in the snapshot.
bool IsInPlace(const v1::SnapshotEntry& entry);

// Fills the empty folder `root`, and passes over the entries that are in place. Whatever the
// snapshot holds, nothing is written outside `root`. If this succeeds, each entry's parent and
// `subfolder` are real folders there.
absl::Status Unpack(const v1::Snapshot& snapshot, const std::string& subfolder, ChunkFetcher fetch,
                    const fs::path& root);

// Digests the paths and contents that the snapshot stores, but not their times.
std::string CodeSha256(const v1::Snapshot& snapshot);

}  // namespace twinrun

#endif  // WORKER_WORKSPACE_UNPACK_H_
