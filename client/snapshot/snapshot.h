// Takes a snapshot of a job's folder, and sends the server the parts that it lacks.

#ifndef CLIENT_SNAPSHOT_SNAPSHOT_H_
#define CLIENT_SNAPSHOT_SNAPSHOT_H_

#include <vector>

#include "absl/status/statusor.h"
#include "client/api/client.h"
#include "platform/files.h"

namespace twinrun {

// `folder` is where the command is to run, and `own` are twinrun's paths, which are left out.
// `is_local` says that the runs will be on this machine, with this process's variables.
// The spec's data paths are rewritten so that those inside the snapshot's root are relative.
absl::StatusOr<v1::Source> SendSnapshot(Client& client, const fs::path& folder,
                                        const std::vector<fs::path>& own, bool is_local,
                                        v1::JobSpec& spec);

// The rest are the parts of SendSnapshot, for callers that have no server yet or their own list.
using ChunkTaker = absl::FunctionRef<absl::Status(const v1::PutChunksRequest&)>;

struct TakenSnapshot {
  v1::Snapshot snapshot;
  // It lacks the snapshot's id.
  v1::Source source;
};
absl::StatusOr<TakenSnapshot> TakeSnapshot(const fs::path& folder, const std::vector<fs::path>& own,
                                           bool is_local, v1::JobSpec& spec, ChunkTaker take);

// Gives each file of the snapshot its chunks, and hands their contents on in batches.
absl::Status ReadContents(const fs::path& root, v1::Snapshot& snapshot, ChunkTaker take);

absl::Status SendMissingChunks(Client& client, const v1::PutChunksRequest& chunks);

}  // namespace twinrun

#endif  // CLIENT_SNAPSHOT_SNAPSHOT_H_
