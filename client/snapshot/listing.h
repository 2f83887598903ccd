// Decides what becomes of each file in a job's folder: it is stored, stays in place, or is hidden.

#ifndef CLIENT_SNAPSHOT_LISTING_H_
#define CLIENT_SNAPSHOT_LISTING_H_

#include <set>

#include "absl/status/statusor.h"
#include "client/snapshot/ignore_rules.h"
#include "platform/files.h"
#include "twinrun/v1/snapshot.pb.h"

namespace twinrun {

struct ListingRules {
  fs::path root;
  // Where the command is to run. The folders that lead to it are always listed.
  fs::path folder;
  // The user's patterns. What they ignore is hidden, and what they keep is stored.
  IgnoreRules patterns = {};
  // Absolute paths that get no entry.
  std::set<fs::path> left_out = {};
  // Whether the runs are on this machine, so that large or numerous files can stay in place too.
  bool is_local = false;
};

// Returns entries without chunks. The snapshot's limits are checked before any contents are read.
absl::StatusOr<v1::Snapshot> ListSnapshot(const ListingRules& rules);

}  // namespace twinrun

#endif  // CLIENT_SNAPSHOT_LISTING_H_
