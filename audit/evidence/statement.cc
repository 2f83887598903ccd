#include "audit/evidence/statement.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "platform/json.h"
#include "platform/version.h"

namespace twinrun {
namespace {

constexpr char kPayloadType[] = "application/vnd.in-toto+json";

std::string SignedBytes(const v1::Envelope& envelope) {
  return absl::StrCat("DSSEv1 ", envelope.payload_type().size(), " ", envelope.payload_type(), " ",
                      envelope.payload().size(), " ", envelope.payload());
}

}  // namespace

std::string Seal(std::string_view predicate_type, v1::Predicate predicate,
                 const bag::Hashes& subjects, const PrivateKey& key) {
  v1::Statement statement;
  statement.set_type(kStatementType);
  for (const auto& [path, sha256] : subjects) {
    v1::Subject& subject = *statement.add_subject();
    subject.set_name(path);
    (*subject.mutable_digest())["sha256"] = sha256;
  }
  statement.set_predicate_type(predicate_type);
  predicate.set_twinrun(kVersion);
  predicate.set_public_key(key.public_key().Pem());
  *statement.mutable_predicate() = std::move(predicate);
  return SignStatement(ToJson(statement, JsonStyle::kLowerCamelCase), key);
}

std::string SignStatement(const std::string& statement, const PrivateKey& key) {
  v1::Envelope envelope;
  envelope.set_payload_type(kPayloadType);
  envelope.set_payload(statement);
  v1::EnvelopeSignature& signature = *envelope.add_signatures();
  signature.set_keyid(key.public_key().Id());
  signature.set_sig(key.Sign(SignedBytes(envelope)));
  return ToJson(envelope, JsonStyle::kLowerCamelCase);
}

absl::StatusOr<Sealed> Unseal(std::string_view predicate_type, std::string_view json) {
  v1::Envelope envelope;
  v1::Statement statement;
  if (!ParseJson(json, envelope).ok() || envelope.payload_type() != kPayloadType ||
      !ParseJson(envelope.payload(), statement).ok() || statement.type() != kStatementType) {
    return absl::InvalidArgumentError("is no in-toto statement in a DSSE envelope");
  }
  const auto keys = PublicKey::AllIn(statement.predicate().public_key());
  const auto is_sound = [&, bytes = SignedBytes(envelope)](const v1::EnvelopeSignature& signature) {
    return signature.keyid() == keys->front().Id() &&
           keys->front().Verifies(bytes, signature.sig());
  };
  if (!keys.ok() || std::ranges::none_of(envelope.signatures(), is_sound))
    return absl::InvalidArgumentError("has been changed: its signature does not match");
  if (statement.predicate_type() != predicate_type) {
    return absl::InvalidArgumentError(absl::StrCat("is of the kind ", statement.predicate_type(),
                                                   ", where this twinrun reads ", predicate_type));
  }
  Sealed sealed = {statement.predicate(), {}, keys->front().Id()};
  for (const v1::Subject& subject : statement.subject()) {
    const auto digest = subject.digest().find("sha256");
    if (digest == subject.digest().end() || digest->second.empty() ||
        !sealed.subjects.emplace(subject.name(), digest->second).second)
      return absl::InvalidArgumentError(
          absl::StrCat("lists ", subject.name(), " twice, or with no SHA-256"));
  }
  return sealed;
}

}  // namespace twinrun
