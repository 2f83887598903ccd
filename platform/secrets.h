// Finds secrets in text, and hides them.
//
// A secret is a value that was given under a name such as HF_TOKEN or --api-key. Others are
// recognised by their form in any text: the password or query of a URL, a value assigned to such a
// name, and a few well-known kinds of token. These rules are heuristics, and can miss a secret.

#ifndef PLATFORM_SECRETS_H_
#define PLATFORM_SECRETS_H_

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "google/protobuf/message.h"

namespace twinrun {

inline constexpr std::string_view kHidden = "(hidden)";
// Matches kHidden, and the numbered marks, such as "(hidden 2)", that tell a job's secrets apart.
inline constexpr char kMarkPattern[] = R"(\(hidden(?: \d+)?\))";

// Holds the secret values that it has learned. Only the const methods may be called concurrently.
class Secrets {
 public:
  // Returns the text that replaces a secret.
  using Marker = absl::FunctionRef<std::string(std::string_view secret)>;

  // These learn values, to be hidden wherever they turn up. Those that are so short that they would
  // turn up by chance are hidden only beside their names.
  void LearnValue(std::string_view value);
  void LearnVariable(std::string_view name, std::string_view value);
  void LearnCommand(const std::vector<std::string>& words);
  // For the contents of a file such as .env, .netrc or secrets.yaml.
  void LearnSettings(std::string_view text);

  // These replace each secret with a mark. Existing marks stay, so hiding twice changes nothing.
  std::string Hide(std::string_view text, Marker mark = Plainly) const;
  std::string HideVariable(std::string_view name, std::string_view value,
                           Marker mark = Plainly) const;
  std::vector<std::string> HideCommand(const std::vector<std::string>& words,
                                       Marker mark = Plainly) const;

  // Hides secrets in every string field, except the names by which messages refer to each other.
  void HideIn(google::protobuf::Message& message) const;

  template <typename Message>
  Message Hidden(Message message) const {
    HideIn(message);
    return message;
  }

 private:
  static std::string Plainly(std::string_view) { return std::string(kHidden); }

  // `also` are further parts of `text` that are secret.
  std::string Replace(std::string_view text, std::vector<std::string_view> also, Marker mark) const;

  std::set<std::string, std::less<>> values_;
};

}  // namespace twinrun

#endif  // PLATFORM_SECRETS_H_
