// The rules and defaults of a job spec.

#ifndef AUDIT_SPEC_H_
#define AUDIT_SPEC_H_

#include "absl/status/statusor.h"
#include "twinrun/v1/spec.pb.h"

namespace twinrun {

inline constexpr int kSpecVersion = 1;
inline constexpr int kMaxRuns = 1000;

// The spec with its defaults filled in, or INVALID_ARGUMENT with what to change.
absl::StatusOr<v1::JobSpec> CompleteSpec(v1::JobSpec spec);

}  // namespace twinrun

#endif  // AUDIT_SPEC_H_
