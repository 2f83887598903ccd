// Browsers' sessions. They are in memory, so a restart signs everyone out.

#ifndef SERVER_WEB_SESSIONS_H_
#define SERVER_WEB_SESSIONS_H_

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace twinrun {

// Thread-safe.
class Sessions {
 public:
  explicit Sessions(std::function<absl::Time()> now) : now_(std::move(now)) {}

  // Starts a session for the token, and returns its cookie's secret, which gRPC does not accept.
  std::string Open(const std::string& token);
  // Empty if there is no such session, or it has run out.
  std::optional<std::string> TokenOf(const std::string& secret) const;
  // Ends the session, and returns whether it existed.
  bool Close(const std::string& secret);

 private:
  struct Session {
    std::string token;
    absl::Time end;
  };

  std::function<absl::Time()> now_;
  mutable absl::Mutex mutex_;
  // By the SHA-256 of the secret.
  std::map<std::string, Session> sessions_;
};

}  // namespace twinrun

#endif  // SERVER_WEB_SESSIONS_H_
