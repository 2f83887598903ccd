// Tells whether files hold what an audited run saved, at whichever step it did.

#ifndef AUDIT_EVIDENCE_SAVED_WEIGHTS_H_
#define AUDIT_EVIDENCE_SAVED_WEIGHTS_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "platform/files.h"
#include "twinrun/v1/evidence.pb.h"

namespace twinrun {

// A file matches if it has exactly the tensors of one save, or the bytes of a file that the run
// left. All the files must be from one step. `folder` is a bag that has passed Verify.
absl::StatusOr<std::optional<v1::WeightsMatch>> MatchSavedFiles(const fs::path& folder,
                                                                const std::vector<fs::path>& files);

}  // namespace twinrun

#endif  // AUDIT_EVIDENCE_SAVED_WEIGHTS_H_
