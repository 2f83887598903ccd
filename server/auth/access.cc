#include "server/auth/access.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "platform/crypto/random_id.h"
#include "platform/crypto/sha256.h"
#include "platform/enum_word.h"
#include "platform/proto_time.h"

namespace twinrun {
namespace {

using absl::StrCat;

constexpr size_t kLongestName = 64;

bool Includes(v1::Role held, v1::Role needed) {
  return held == needed || held == v1::ROLE_ADMIN ||
         (held == v1::ROLE_SUBMITTER && needed == v1::ROLE_VIEWER);
}

// A token's name has no colon, so it cannot be mistaken for "local:USER".
bool IsName(std::string_view name) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_.@-", c);
  };
  return !name.empty() && name.size() <= kLongestName && std::ranges::all_of(name, is_plain) &&
         !absl::EqualsIgnoreCase(name, kServiceItself);
}

}  // namespace

absl::Status Caller::MayChange(const v1::Job& job) const {
  if (role == v1::ROLE_ADMIN || name == job.submitter()) return absl::OkStatus();
  return absl::PermissionDeniedError(
      StrCat("job ", job.id(), " is not ", name, "'s. Ask its submitter, or an admin."));
}

absl::StatusOr<Caller> Access::Admit(std::string_view secret, v1::Role role) const {
  if (local_user_) return Caller{"local:" + *local_user_, v1::ROLE_ADMIN};
  const auto refuse = [](std::string_view why) {
    return absl::UnauthenticatedError(StrCat(
        why, ". Set TWINRUN_TOKEN, or pass --token-file, with one from `twinrun token create`."));
  };
  if (secret.empty()) return refuse("the server needs a token");
  const absl::StatusOr<v1::Token> token = store_.Get(&Tables::Token, Sha256Hex(secret));
  if (absl::IsNotFound(token.status())) return refuse("the server does not know that token");
  ABSL_RETURN_IF_ERROR(token.status());
  if (token->has_revoke_time())
    return refuse(StrCat("the token ", token->name(), " has been revoked"));
  if (Includes(token->role(), role)) return Caller{token->name(), token->role()};
  return absl::PermissionDeniedError(StrCat("the token ", token->name(), " has the role ",
                                            EnumWord(token->role()), ". Use one with the role ",
                                            EnumWord(role), "."));
}

absl::StatusOr<std::pair<v1::Token, std::string>> Access::Create(const std::string& who,
                                                                 const std::string& name,
                                                                 v1::Role role) {
  if (!IsName(name)) {
    return absl::InvalidArgumentError(
        StrCat("'", name, "' cannot name a token. Use up to 64 letters, digits and _.@- but not '",
               kServiceItself, "'."));
  }
  if (role == v1::ROLE_UNSPECIFIED || !v1::Role_IsValid(role)) {
    return absl::InvalidArgumentError("a token needs a role: viewer, submitter, worker or admin.");
  }
  v1::Token token;
  token.set_name(name);
  token.set_role(role);
  *token.mutable_create_time() = ToProto(now_());
  // The prefix lets scanners for leaked secrets recognise the token.
  std::string secret = "twinrun_" + RandomSecret();
  ABSL_RETURN_IF_ERROR(store_.Write([&](Tables& tables) -> absl::Status {
    ABSL_RETURN_IF_ERROR(tables.AddToken(token, Sha256Hex(secret)));
    return tables.Log({now_(), who, "create-token", "token " + name, EnumWord(role)});
  }));
  return std::pair(std::move(token), std::move(secret));
}

absl::Status Access::Revoke(const std::string& who, const std::string& name) {
  return store_.Write([&](Tables& tables) -> absl::Status {
    ABSL_RETURN_IF_ERROR(tables.RevokeToken(name, now_()));
    return tables.Log({now_(), who, "revoke-token", "token " + name});
  });
}

absl::Status Access::ProvideToken(const fs::path& file, const std::string& name, v1::Role role) {
  const absl::StatusOr<std::string> text = ReadFile(file);
  if (!absl::IsNotFound(text.status())) ABSL_RETURN_IF_ERROR(text.status());
  // A revoked token is not replaced, since someone revoked it on purpose.
  const std::string sha256 = Sha256Hex(absl::StripAsciiWhitespace(text.value_or("")));
  if (absl::Status known = store_.Get(&Tables::Token, sha256).status(); !absl::IsNotFound(known))
    return known;
  const std::string who(kServiceItself);
  if (absl::Status revoked = Revoke(who, name); !absl::IsNotFound(revoked))
    ABSL_RETURN_IF_ERROR(revoked);
  ABSL_ASSIGN_OR_RETURN(const auto made, Create(who, name, role));
  return WriteFile(file, made.second + "\n");
}

}  // namespace twinrun
