// In-toto statements, signed in DSSE envelopes.

#ifndef AUDIT_EVIDENCE_STATEMENT_H_
#define AUDIT_EVIDENCE_STATEMENT_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "audit/evidence/bag.h"
#include "platform/crypto/signing.h"
#include "twinrun/v1/evidence.pb.h"

namespace twinrun {

inline constexpr char kStatementType[] = "https://in-toto.io/Statement/v1";
inline constexpr char kAuditPredicate[] = "urn:twinrun:audit:v1";
inline constexpr char kSignOffPredicate[] = "urn:twinrun:sign-off:v1";

// Returns the signed envelope as JSON. The public key and twinrun's version join the predicate.
std::string Seal(std::string_view predicate_type, v1::Predicate predicate,
                 const bag::Hashes& subjects, const PrivateKey& key);

// As Seal, for a statement that is JSON already.
std::string SignStatement(const std::string& statement, const PrivateKey& key);

struct Sealed {
  v1::Predicate predicate;
  bag::Hashes subjects;
  std::string key_id;
};

// Checks the signature with the key that the statement itself holds. An error's message continues a
// sentence whose subject is the file.
absl::StatusOr<Sealed> Unseal(std::string_view predicate_type, std::string_view envelope);

}  // namespace twinrun

#endif  // AUDIT_EVIDENCE_STATEMENT_H_
