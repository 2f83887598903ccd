// Adds a person's sign-off to an export.

#ifndef AUDIT_EVIDENCE_SIGN_OFF_H_
#define AUDIT_EVIDENCE_SIGN_OFF_H_

#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "audit/evidence/bag.h"
#include "platform/crypto/signing.h"
#include "twinrun/v1/evidence.pb.h"

namespace twinrun {

// The paths in the bag of a sign-off's envelope and readable copy. Numbers count from 1.
std::string SignOffEnvelope(int number);
std::string SignOffText(int number);

// INVALID_ARGUMENT unless the name and the meaning are each a short line of text.
absl::Status CheckSignOff(const v1::SignOff& sign_off);

// Signs the statement and all earlier sign-offs. The bag must have just passed Verify with these
// `files`, giving `found`. After a failure, the new sign-off's files are removed.
absl::Status AddSignOff(const fs::path& folder, bag::Hashes files, const v1::Verification& found,
                        const v1::SignOff& sign_off, const PrivateKey& key, absl::Time now);

// The readable copy of a sign-off.
std::string DescribeSignOff(const v1::Predicate& predicate, const std::string& key_id);

}  // namespace twinrun

#endif  // AUDIT_EVIDENCE_SIGN_OFF_H_
