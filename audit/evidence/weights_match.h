// Tells whether a file holds the weights that an audited run ended with.

#ifndef AUDIT_EVIDENCE_WEIGHTS_MATCH_H_
#define AUDIT_EVIDENCE_WEIGHTS_MATCH_H_

#include "absl/status/statusor.h"
#include "audit/evidence/weights_files.h"
#include "twinrun/v1/evidence.pb.h"

namespace twinrun {

// `folder` is a bag that has been found intact. FAILED_PRECONDITION if its runs give no weights.
absl::StatusOr<v1::WeightsMatch> MatchWeights(const fs::path& folder, const WeightsFiles& files);

// Whether the SHA-256s that the summary gives are those in its closing records. A trace that is not
// complete can tell nothing, and then it is true.
bool WeightsAreTheTraces(const fs::path& folder, const v1::RunSummary& run);

}  // namespace twinrun

#endif  // AUDIT_EVIDENCE_WEIGHTS_MATCH_H_
