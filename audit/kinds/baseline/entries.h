// A baseline's entries: what they keep of a fingerprint, which one a run meets, and their checks.

#ifndef AUDIT_KINDS_BASELINE_ENTRIES_H_
#define AUDIT_KINDS_BASELINE_ENTRIES_H_

#include "absl/status/status.h"
#include "twinrun/v1/baseline.pb.h"

namespace twinrun {

inline constexpr int kBaselineVersion = 1;

v1::BaselineConditions ConditionsOf(const v1::JobSpec& spec);

// Gives the spec, which is not yet complete, the conditions that it leaves unset. Fails if it sets
// one otherwise.
absl::Status AdoptConditions(const v1::BaselineConditions& conditions, v1::JobSpec& spec);

// Without what changes from commit to commit, or between like machines.
v1::Fingerprint Lasting(v1::Fingerprint fingerprint);

// Null if there is none for that stack.
const v1::BaselineEntry* EntryFor(const v1::Baseline& baseline, const v1::Fingerprint& fingerprint);

// Takes the place of its stack's entry, if there is one, and gets its checksum.
void PutEntry(v1::BaselineEntry entry, v1::Baseline& baseline);

// Of the version and the checksums.
absl::Status CheckBaseline(const v1::Baseline& baseline);

}  // namespace twinrun

#endif  // AUDIT_KINDS_BASELINE_ENTRIES_H_
