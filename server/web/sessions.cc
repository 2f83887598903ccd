#include "server/web/sessions.h"

#include "platform/crypto/random_id.h"
#include "platform/crypto/sha256.h"

namespace twinrun {
namespace {

constexpr absl::Duration kLifetime = absl::Hours(12);
constexpr size_t kMostForOneToken = 100;

}  // namespace

std::string Sessions::Open(const std::string& token) {
  const absl::MutexLock lock(mutex_);
  std::erase_if(sessions_, [&](const auto& known) { return known.second.end <= now_(); });
  std::multimap<absl::Time, std::string> own;
  for (const auto& [id, session] : sessions_) {
    if (session.token == token) own.emplace(session.end, id);
  }
  if (own.size() >= kMostForOneToken) sessions_.erase(own.begin()->second);
  std::string secret = RandomSecret();
  sessions_[Sha256Hex(secret)] = {token, now_() + kLifetime};
  return secret;
}

std::optional<std::string> Sessions::TokenOf(const std::string& secret) const {
  const absl::MutexLock lock(mutex_);
  const auto found = sessions_.find(Sha256Hex(secret));
  if (found == sessions_.end() || found->second.end <= now_()) return std::nullopt;
  return found->second.token;
}

bool Sessions::Close(const std::string& secret) {
  const absl::MutexLock lock(mutex_);
  return sessions_.erase(Sha256Hex(secret)) > 0;
}

}  // namespace twinrun
