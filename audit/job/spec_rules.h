// The limit and the error helper that the checks of a job spec share.

#ifndef AUDIT_JOB_SPEC_RULES_H_
#define AUDIT_JOB_SPEC_RULES_H_

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace twinrun {

inline constexpr int kMaxRuns = 1000;

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

}  // namespace twinrun

#endif  // AUDIT_JOB_SPEC_RULES_H_
