// Takes a snapshot of a job's folder as it is at a git revision.

#ifndef CLIENT_SNAPSHOT_REVISION_H_
#define CLIENT_SNAPSHOT_REVISION_H_

#include <string>

#include "absl/status/statusor.h"
#include "client/snapshot/snapshot.h"

namespace twinrun {

// The files that git tracks come from the revision. All others, such as data, are as in `current`.
// The work tree and git's index are not touched.
absl::StatusOr<v1::Code> SendRevision(Client& client, const TakenSnapshot& current,
                                      const v1::JobSpec& spec, const std::string& revision);

}  // namespace twinrun

#endif  // CLIENT_SNAPSHOT_REVISION_H_
