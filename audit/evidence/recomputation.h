// Works a job's report out again, from the traces in an export.

#ifndef AUDIT_EVIDENCE_RECOMPUTATION_H_
#define AUDIT_EVIDENCE_RECOMPUTATION_H_

#include <string>

#include "absl/status/statusor.h"
#include "platform/files.h"
#include "twinrun/v1/job.pb.h"

namespace twinrun {

// The audit is planned afresh, and each run that it asks for is taken from the bag. Causes are not
// looked for. An error completes a sentence about the job's file.
absl::StatusOr<v1::Report> Recompute(const v1::Job& job, const fs::path& folder);

// The first finding in which they differ, such as "verdict: IDENTICAL against DIVERGED", or
// nothing. Wording may differ, as it does from version to version.
std::string FirstDisagreement(const v1::Report& stated, const v1::Report& recomputed);

}  // namespace twinrun

#endif  // AUDIT_EVIDENCE_RECOMPUTATION_H_
