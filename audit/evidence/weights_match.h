// Tells whether a file holds the weights that an audited run ended with.

#ifndef AUDIT_EVIDENCE_WEIGHTS_MATCH_H_
#define AUDIT_EVIDENCE_WEIGHTS_MATCH_H_

#include "absl/status/statusor.h"
#include "audit/evidence/weights_files.h"
#include "twinrun/v1/evidence.pb.h"

namespace twinrun {

// `folder` is a bag that has passed Verify. Returns FAILED_PRECONDITION if no run has weights.
absl::StatusOr<v1::WeightsMatch> MatchWeights(const fs::path& folder, const WeightsFiles& files);

// Whether the summary's SHA-256s of the weights are in the run's closing records. It is also true
// if a trace is incomplete, since that proves nothing.
bool WeightsAreTheTraces(const fs::path& folder, const v1::RunSummary& run);

}  // namespace twinrun

#endif  // AUDIT_EVIDENCE_WEIGHTS_MATCH_H_
