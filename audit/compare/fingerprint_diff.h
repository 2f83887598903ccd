// Lists the fields in which two fingerprints differ.

#ifndef AUDIT_COMPARE_FINGERPRINT_DIFF_H_
#define AUDIT_COMPARE_FINGERPRINT_DIFF_H_

#include <vector>

#include "twinrun/v1/fingerprint.pb.h"

namespace twinrun {

// The result is sorted by field.
std::vector<v1::FingerprintDifference> DiffFingerprints(const v1::Fingerprint& first,
                                                        const v1::Fingerprint& second);

// Clears the fields that differ between machines of the same kind, such as the host's name.
void ForgetHost(v1::Fingerprint& fingerprint);

// Whether the runs are known to have used different hardware or numeric libraries: their stack ids
// differ, or a library that both loaded does.
bool StacksDiffer(const v1::Fingerprint& first, const v1::Fingerprint& second);

// Whether it may only mean that the runs read different files, as when one was stopped sooner.
bool FollowsFromWhatWasRead(const v1::FingerprintDifference& difference);

}  // namespace twinrun

#endif  // AUDIT_COMPARE_FINGERPRINT_DIFF_H_
