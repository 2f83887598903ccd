// Creates and revokes tokens, and checks callers' roles. It does not depend on gRPC.

#ifndef SERVER_AUTH_ACCESS_H_
#define SERVER_AUTH_ACCESS_H_

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/storage/store.h"
#include "twinrun/v1/access.pb.h"

namespace twinrun {

struct Caller {
  std::string name;
  v1::Role role;

  // PERMISSION_DENIED unless the job is the caller's, or the caller an admin.
  absl::Status MayChange(const v1::Job& job) const;
  bool MayReadSource(const v1::Job& job) const {
    return role != v1::ROLE_VIEWER && MayChange(job).ok();
  }
};

// Thread-safe. Each change enters the audit log.
class Access {
 public:
  // With a `local_user`, every caller is that user and an admin. That is right only for a socket
  // which nobody else can reach.
  Access(Store& store, std::function<absl::Time()> now, std::optional<std::string> local_user)
      : store_(store), now_(std::move(now)), local_user_(std::move(local_user)) {}

  // Identifies the caller. UNAUTHENTICATED unless the secret is that of a token in force, and
  // PERMISSION_DENIED unless the token's role is or includes `role`.
  absl::StatusOr<Caller> Admit(std::string_view secret, v1::Role role) const;

  // Returns the token and its secret.
  absl::StatusOr<std::pair<v1::Token, std::string>> Create(const std::string& who,
                                                           const std::string& name, v1::Role role);
  absl::Status Revoke(const std::string& who, const std::string& name);

  // Unless the file holds a token that this store knows, revokes any token of that name, creates a
  // new one, and writes its secret to the file.
  absl::Status ProvideToken(const fs::path& file, const std::string& name, v1::Role role);

 private:
  Store& store_;
  std::function<absl::Time()> now_;
  std::optional<std::string> local_user_;
};

}  // namespace twinrun

#endif  // SERVER_AUTH_ACCESS_H_
