// Hides what looks like a secret, for pages and exports.

#ifndef AUDIT_SECRETS_H_
#define AUDIT_SECRETS_H_

#include <map>
#include <string>
#include <string_view>

#include "absl/strings/str_replace.h"
#include "google/protobuf/message.h"
#include "twinrun/v1/spec.pb.h"

namespace twinrun {

inline constexpr std::string_view kHidden = "(hidden)";

// It knows the values that a spec gives under names such as HF_TOKEN or --api-key, and in any text
// the passwords of addresses, assignments to such names, and a few well-known kinds of token.
class Secrets {
 public:
  Secrets() = default;
  explicit Secrets(const v1::JobSpec& spec) { Learn(spec); }

  void Learn(const v1::JobSpec& spec);

  std::string Hide(std::string_view text) const;
  // In all its text but the names by which its parts refer to each other.
  void HideIn(google::protobuf::Message& message) const;

  template <typename Message>
  Message Hidden(Message message) const {
    HideIn(message);
    return message;
  }

 private:
  void Note(std::string_view name, std::string_view value);

  // Each with kHidden, for StrReplaceAll.
  std::map<std::string, std::string_view> values_;
};

}  // namespace twinrun

#endif  // AUDIT_SECRETS_H_
