// Works a job's report out again, from the traces in an export.

#ifndef AUDIT_EVIDENCE_RECOMPUTATION_H_
#define AUDIT_EVIDENCE_RECOMPUTATION_H_

#include <string>

#include "absl/status/statusor.h"
#include "platform/files.h"
#include "twinrun/v1/job.pb.h"

namespace twinrun {

// Plans the audit again, taking each run that it asks for from the bag, and skips the search for
// causes. An error's message continues a sentence whose subject is the job's file.
absl::StatusOr<v1::Report> Recompute(const v1::Job& job, const fs::path& folder);

// Returns the first finding that differs, such as "verdict: IDENTICAL against DIVERGED", or an
// empty string. Wording is ignored, since it changes between versions.
std::string FirstDisagreement(const v1::Report& stated, const v1::Report& recomputed);

}  // namespace twinrun

#endif  // AUDIT_EVIDENCE_RECOMPUTATION_H_
