// The rules and defaults of a job spec.

#ifndef AUDIT_KINDS_SPEC_H_
#define AUDIT_KINDS_SPEC_H_

#include "absl/status/statusor.h"
#include "twinrun/v1/record.pb.h"
#include "twinrun/v1/spec.pb.h"

namespace twinrun {

inline constexpr int kSpecVersion = 1;

// The spec with its defaults filled in, or INVALID_ARGUMENT with what to change.
absl::StatusOr<v1::JobSpec> CompleteSpec(v1::JobSpec spec);

// Adds `seeds` more seeds to the complete spec of a seeds audit, and checks it again.
absl::StatusOr<v1::JobSpec> WithMoreSeeds(v1::JobSpec spec, int seeds);

// Returns a record's spec with the options of RecheckJobRequest, checked as by CompleteSpec.
absl::StatusOr<v1::JobSpec> WithRecheckOptions(v1::JobSpec spec, const v1::JobSpec& options);
// Fills in the defaults of a recheck and checks it.
absl::StatusOr<v1::Recheck> CompleteRecheck(v1::Recheck recheck);

}  // namespace twinrun

#endif  // AUDIT_KINDS_SPEC_H_
