// Checks an export, with nothing but its files.

#ifndef AUDIT_EVIDENCE_VERIFICATION_H_
#define AUDIT_EVIDENCE_VERIFICATION_H_

#include <vector>

#include "audit/evidence/bag.h"
#include "platform/crypto/signing.h"
#include "twinrun/v1/evidence.pb.h"

namespace twinrun {

// `files` holds the hashes of the folder's files, and `keys` the keys that the caller trusts.
v1::Verification Verify(const fs::path& folder, const bag::Hashes& files,
                        const std::vector<PublicKey>& keys);

}  // namespace twinrun

#endif  // AUDIT_EVIDENCE_VERIFICATION_H_
