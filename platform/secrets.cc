#include "platform/secrets.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "google/protobuf/descriptor.h"
#include "re2/re2.h"

namespace twinrun {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Parts = std::vector<std::string_view>;

// Shorter values occur in text by chance, as in a digest, so they are not searched for. The second
// limit is for values that are neither all letters nor a number.
constexpr size_t kShortestToSeek = 8;
constexpr size_t kShortestMixedToSeek = 6;

bool IsNumber(std::string_view text) {
  double number = 0;
  return absl::SimpleAtod(absl::StripSuffix(text, "."), &number);
}

bool IsSecretName(std::string_view name) {
  static const RE2 secret(
      R"([\w.-]*(?i:passw(?:or)?d|passphrase|secret|webhook|api[_-]?key)[\w.-]*)"
      R"(|(?:[\w.-]*[._-])?(?i:token|key|pwd|pass|pat|credentials?|auth(?:orization)?|cookie|dsn))"
      R"((?:[._-]?\d+)?|[\w.-]*[a-z](?:Token|Key))",
      RE2::Latin1);
  static const RE2 not_itself(
      R"((?:OLD)?PWD|.*[._-](?i:file|path|dir|name|env)|(?:.*[._-])?(?i:(?:metric|monitor|sort)"
      R"(|loss|label|target|text|image|input|output|column|feature|obs|state|group|pad|[be]os|unk|mask|sep|cls))"
      R"([._-](?:key|token)))",
      RE2::Latin1);
  return RE2::FullMatch(name, secret) && !RE2::FullMatch(name, not_itself);
}

bool IsSecret(std::string_view name, std::string_view value) {
  static const RE2 no_secret(R"((?i)|\d{1,3}|true|false|yes|no|none|null|\(\w+\))", RE2::Latin1);
  // Under a name that does not match this, such as --primary-key or --start_token, an
  // ordinary-looking value is no secret. It says what was run, and hiding it would hide the same
  // word elsewhere.
  static const RE2 surely(
      R"((?i:passw|passph|pwd|secret|webhook|api|auth|cred|access|private|hf.|hub|wandb)|TOKEN$)"
      R"(|PASS$|(?:^|[.-])token$|^-*pass$)",
      RE2::Latin1);
  static const RE2 ordinary(R"(.{0,7}|[a-z_/.]*|[<\[].*[>\]]|[\d.]+)", RE2::Latin1);
  return IsSecretName(name) && !RE2::FullMatch(value, no_secret) &&
         (RE2::PartialMatch(name, surely) || !RE2::FullMatch(value, ordinary));
}

// Adds the pattern's group at each match that `keeps` accepts.
template <typename Keeps>
void AddMatches(std::string_view text, const RE2& pattern, Parts& found, Keeps keeps) {
  for (std::string_view part; RE2::FindAndConsume(&text, pattern, &part);) {
    if (keeps(part)) found.push_back(part);
  }
}

// The parts of any text that look like secrets.
Parts ByLook(std::string_view text) {
  static const RE2 user(R"(://([^/\s"'\\]+)@)", RE2::Latin1);
  static const RE2 query(R"(://[^\s?"'\\]*\?([^\s"'\\]*=[^\s"'\\]*))", RE2::Latin1);
  static const RE2 after_prefix(
      R"((?:hooks\.slack\.com/\w+/|/api/webhooks/|\.office\.com/webhook\w*/|telegram\.org/bot)"
      R"(|\bBearer +)([\w+/.=~:@-]{8,}))",
      RE2::Latin1);
  static const RE2 known(
      R"(\b(twinrun_[0-9a-f]{64}|hf_[A-Za-z0-9]{30,}|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,})"
      R"(|glpat-[\w-]{20,}|sk-[\w-]{30,}|xox[abpr]-[\w-]{20,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35})"
      R"(|eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]{10,}))",
      RE2::Latin1);
  static const RE2 assigned(
      R"((?i)(?:^|[^a-z])(?:token|secret|passw(?:or)?d|pwd|(?:api)?key|credentials?|auth))"
      R"((?:["']?\s*[=:]\s*| )["']?([\w+.=~-][\w+/.=~-]{11,}))",
      RE2::Latin1);
  Parts found;
  // The user name in ssh://git@host is not a secret.
  AddMatches(text, user, found,
             [](auto part) { return part.size() >= 16 || absl::StrContains(part, ':'); });
  for (const RE2* pattern : {&query, &after_prefix, &known})
    AddMatches(text, *pattern, found, [](auto) { return true; });
  // This skips code such as "key=operator.itemgetter", and "loss per token: 0.123456789012".
  AddMatches(text, assigned, found, [](auto part) {
    return std::ranges::count_if(part, absl::ascii_isdigit) >= 2 && !IsNumber(part);
  });
  return found;
}

// Returns the values of the flags and assignments whose names suggest a secret, as views of
// `words`.
Parts Named(const Parts& words) {
  Parts found;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    const size_t equals = word.find('=');
    // Hydra puts one or two + before a new key.
    const std::string_view name =
        absl::StripPrefix(absl::StripPrefix(word.substr(0, equals), "+"), "+");
    if (equals != word.npos) {
      // The word after `bash -c` is a script, so more than a value follows its equals sign.
      const bool is_script = !name.starts_with('-') && i > 0 && words[i - 1].ends_with("c") &&
                             words[i - 1].starts_with('-');
      if (!is_script && IsSecret(name, word.substr(equals + 1)))
        found.push_back(word.substr(equals + 1));
    } else if (name.starts_with('-') && i + 1 < words.size() && !words[i + 1].starts_with("--") &&
               IsSecret(name, words[i + 1])) {
      found.push_back(words[i + 1]);
    }
  }
  return found;
}

// As Named, but also looks inside words that are commands themselves, as after `bash -c`.
Parts NamedInCommand(const std::vector<std::string>& command) {
  static const RE2 shell_word(R"re(([^\s;&|'"=]+=)?(?:'([^']*)'|"([^"]*)"|([^\s;&|'"]+)))re",
                              RE2::Latin1);
  Parts found = Named({command.begin(), command.end()});
  for (std::string_view rest : command) {
    if (!absl::StrContains(rest, ' ')) continue;
    Parts words;
    for (std::string_view name, a, b, c;
         RE2::FindAndConsume(&rest, shell_word, &name, &a, &b, &c);) {
      const std::string_view value = !a.empty() ? a : !b.empty() ? b : c;
      if (name.empty()) words.push_back(value);
      if (IsSecret(absl::StripSuffix(name, "="), value)) found.push_back(value);
    }
    std::ranges::copy(Named(words), std::back_inserter(found));
  }
  // A reference such as $TOKEN is expanded by a shell later, and is not a secret itself.
  std::erase_if(found, [](std::string_view part) {
    static const RE2 variable(R"(\$\{?[A-Z_][A-Z\d_]*\}?)");
    return RE2::FullMatch(part, variable);
  });
  return found;
}

bool IsPartOf(std::string_view part, std::string_view whole) {
  return std::less_equal()(whole.data(), part.data()) &&
         std::less_equal()(part.data() + part.size(), whole.data() + whole.size());
}

bool IsIdentifier(const FieldDescriptor& field) {
  static const std::set<std::string_view> names = {"name",    "run",     "runs",   "stream",
                                                   "variant", "against", "traces", "metric"};
  return names.contains(field.name()) && field.containing_type()->name() != "JobSpec";
}

}  // namespace

void Secrets::LearnValue(std::string_view value) {
  static const RE2 mark(kMarkPattern);
  const bool is_mixed = !std::ranges::all_of(value, absl::ascii_isalpha) && !IsNumber(value);
  if (value.size() < (is_mixed ? kShortestMixedToSeek : kShortestToSeek) ||
      RE2::PartialMatch(value, mark) || !values_.emplace(value).second) {
    return;
  }
  // Logs are hidden line by line, and a password may be printed without its user.
  for (const std::string_view part : absl::StrSplit(value, absl::ByAnyChar("\r\n")))
    LearnValue(part);
  if (const size_t colon = value.find(':'); colon != value.npos)
    LearnValue(value.substr(colon + 1));
}

void Secrets::LearnVariable(std::string_view name, std::string_view value) {
  if (IsSecret(name, value)) LearnValue(value);
  for (const std::string_view part : ByLook(value)) LearnValue(part);
}

void Secrets::LearnCommand(const std::vector<std::string>& words) {
  for (const std::string_view part : NamedInCommand(words)) LearnValue(part);
  for (const std::string& word : words) LearnVariable("", word);
}

void Secrets::LearnSettings(std::string_view text) {
  static const RE2 setting(
      R"re(([\w.-]+)["']?[ \t]*[=:][ \t]*(?:'([^'\n]*)'|"([^"\n]*)"|([^\s,]+))|\b(password)[ \t]+(\S+))re",
      RE2::Latin1);
  std::string_view rest = text;
  for (std::string name, a, b, c, netrc, d;
       RE2::FindAndConsume(&rest, setting, &name, &a, &b, &c, &netrc, &d);) {
    LearnVariable(name + netrc, absl::StrCat(a, b, c, d));
  }
  LearnVariable("", text);
}

std::string Secrets::Replace(std::string_view text, Parts found, Marker mark) const {
  static const RE2 kept(absl::StrCat("(", kMarkPattern, R"(|\{(?:seed|args|checkpoint)\}))"));
  std::ranges::copy(ByLook(text), std::back_inserter(found));
  for (const std::string& value : values_) {
    const std::string_view start = std::string_view(value).substr(0, kShortestToSeek);
    for (size_t at = text.find(start); at != text.npos; at = text.find(start, at + 1)) {
      // The text may be truncated in the middle of the secret, so a prefix at its end counts too.
      const std::string_view part = text.substr(at, value.size());
      if (value.starts_with(part)) found.push_back(part);
    }
  }
  if (found.empty()) return std::string(text);
  std::vector<bool> is_secret(text.size());
  const auto set = [&](const Parts& parts, bool value) {
    for (const std::string_view part : parts)
      std::fill_n(is_secret.begin() + (part.data() - text.data()), part.size(), value);
  };
  set(found, true);
  found.clear();
  AddMatches(text, kept, found, [](auto) { return true; });
  set(found, false);
  std::string hidden;
  for (size_t start = 0, end = 0; start < text.size(); start = end) {
    while (end < text.size() && is_secret[end] == is_secret[start]) ++end;
    const std::string_view part = text.substr(start, end - start);
    is_secret[start] ? hidden.append(mark(part)) : hidden.append(part);
  }
  return hidden;
}

std::string Secrets::Hide(std::string_view text, Marker mark) const {
  return Replace(text, {}, mark);
}

std::string Secrets::HideVariable(std::string_view name, std::string_view value,
                                  Marker mark) const {
  return Replace(value, IsSecret(name, value) ? Parts{value} : Parts(), mark);
}

std::vector<std::string> Secrets::HideCommand(const std::vector<std::string>& words,
                                              Marker mark) const {
  const Parts named = NamedInCommand(words);
  std::vector<std::string> hidden;
  for (const std::string& word : words) {
    Parts own;
    std::ranges::copy_if(named, std::back_inserter(own),
                         [&](std::string_view part) { return IsPartOf(part, word); });
    hidden.push_back(Replace(word, own, mark));
  }
  return hidden;
}

void Secrets::HideIn(Message& message) const {
  const google::protobuf::Reflection& access = *message.GetReflection();
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  std::vector<const FieldDescriptor*> fields;
  access.ListFields(message, &fields);
  // In these messages, the first field is a variable's name and the others are its values.
  const bool is_variable = type.name() == "EnvEntry" || type.name() == "HyperparametersEntry" ||
                           type.name() == "FingerprintDifference";
  const std::string name = is_variable ? access.GetString(message, type.field(0)) : "";
  for (const FieldDescriptor* field : fields) {
    if (field->type() == FieldDescriptor::TYPE_MESSAGE) {
      if (!field->is_repeated()) HideIn(*access.MutableMessage(&message, field));
      for (int i = 0; field->is_repeated() && i < access.FieldSize(message, field); ++i)
        HideIn(*access.MutableRepeatedMessage(&message, field, i));
    } else if (field->type() != FieldDescriptor::TYPE_STRING || IsIdentifier(*field) ||
               (is_variable && field->index() == 0) || field == type.map_key()) {
      continue;
    } else if (!field->is_repeated()) {
      access.SetString(&message, field, HideVariable(name, access.GetString(message, field)));
    } else {
      const auto list = access.GetRepeatedFieldRef<std::string>(message, field);
      int index = 0;
      for (std::string& word : HideCommand({list.begin(), list.end()}))
        access.SetRepeatedString(&message, field, index++, std::move(word));
    }
  }
}

}  // namespace twinrun
