// Looks up, stores and checks a baseline's entries, of which there is one for each stack.

#ifndef AUDIT_KINDS_BASELINE_ENTRIES_H_
#define AUDIT_KINDS_BASELINE_ENTRIES_H_

#include "absl/status/status.h"
#include "twinrun/v1/baseline.pb.h"

namespace twinrun {

inline constexpr int kBaselineVersion = 1;

v1::BaselineConditions ConditionsOf(const v1::JobSpec& spec);

// Copies the baseline's conditions into a spec that has not been through CompleteSpec. Fails if the
// spec sets one of them to another value.
absl::Status AdoptConditions(const v1::BaselineConditions& conditions, v1::JobSpec& spec);

// Drops the fields that change from commit to commit, or between machines of one kind.
v1::Fingerprint PortableFingerprint(v1::Fingerprint fingerprint);

// Returns null if the baseline has no entry for the fingerprint's stack.
const v1::BaselineEntry* EntryFor(const v1::Baseline& baseline, const v1::Fingerprint& fingerprint);

// Sets the entry's checksum and adds it, replacing any entry for the same stack.
void PutEntry(v1::BaselineEntry entry, v1::Baseline& baseline);

// Checks the version, that there is an entry, and each entry's checksum.
absl::Status CheckBaseline(const v1::Baseline& baseline);

}  // namespace twinrun

#endif  // AUDIT_KINDS_BASELINE_ENTRIES_H_
