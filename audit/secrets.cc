#include "audit/secrets.h"

#include <algorithm>
#include <set>
#include <vector>

#include "absl/functional/function_ref.h"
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
using Words = google::protobuf::RepeatedPtrField<std::string>;

// Anything shorter turns up by chance, as in a digest.
constexpr size_t kShortestToSeek = 8;
// As in the probe's hyperparameters.py.
constexpr char kSecretName[] = "(?:token|secret|password|passwd|key|apikey|credentials?|auth)";

bool IsSecretName(std::string_view name) {
  static const RE2 pattern(
      absl::StrCat(R"((?i)[\w.-]*(?:password|passwd|secret)|(?:[\w.-]*[._-])?)", kSecretName));
  return RE2::FullMatch(name, pattern);
}

// The value of --sort-key or --pad-token says what was run, and is an ordinary word elsewhere.
bool IsOrdinary(std::string_view name, std::string_view value) {
  static const RE2 surely_secret("(?i)pass|secret|api|auth|cred");
  return !RE2::PartialMatch(name, surely_secret) && std::ranges::all_of(value, [](char c) {
    return absl::ascii_islower(c) || c == '_' || c == '/';
  });
}

// Calls back with each secret's name, and the place in its word where the value starts.
void FindInWords(const Words& words,
                 absl::FunctionRef<void(std::string_view name, int word, size_t start)> found) {
  for (int i = 0; i < words.size(); ++i) {
    const std::string_view name = std::string_view(words[i]).substr(0, words[i].find('='));
    if (!IsSecretName(name)) continue;
    if (name.size() < words[i].size()) {
      found(name, i, name.size() + 1);
    } else if (name.starts_with('-') && i + 1 < words.size() && !words[i + 1].starts_with("--")) {
      found(name, i + 1, 0);
    }
  }
}

void HideAssignments(std::string& text) {
  static const RE2 assigned(absl::StrCat(R"((?i)(?:^|[^a-z]))", kSecretName,
                                         R"((?:["']?\s*[=:]\s*| )["']?([\w+/.=~-]{12,}))"),
                            RE2::Latin1);
  std::string result;
  size_t done = 0;
  std::string_view value;
  for (std::string_view rest = text; RE2::FindAndConsume(&rest, assigned, &value);) {
    // Unlike "key=operator.itemgetter", which is code.
    if (std::ranges::count_if(value, absl::ascii_isdigit) < 2) continue;
    // Or "loss per token: 0.123456789012".
    if (double number = 0;
        absl::StrContains(value, '.') && absl::SimpleAtod(absl::StripSuffix(value, "."), &number))
      continue;
    result.append(text, done, value.data() - text.data() - done).append(kHidden);
    done = value.data() + value.size() - text.data();
  }
  text.replace(0, done, result);
}

bool IsIdentifier(const FieldDescriptor& field) {
  static const std::set<std::string_view> names = {"name",    "run",     "runs",   "stream",
                                                   "variant", "against", "traces", "metric"};
  return names.contains(field.name()) && field.containing_type() != v1::JobSpec::descriptor();
}

}  // namespace

void Secrets::Note(std::string_view name, std::string_view value) {
  if (value.size() >= kShortestToSeek && !IsOrdinary(name, value)) values_.emplace(value, kHidden);
}

void Secrets::Learn(const v1::JobSpec& spec) {
  for (const auto& [name, value] : spec.env()) {
    if (IsSecretName(name)) Note(name, value);
  }
  std::vector<const Words*> lists = {&spec.command(), &spec.resume_args()};
  for (const v1::Variant& variant : spec.variants()) lists.push_back(&variant.args());
  const auto learn = [&](const Words& words) {
    FindInWords(words, [&](std::string_view name, int word, size_t start) {
      Note(name, words[word].substr(start));
    });
  };
  for (const Words* words : lists) {
    learn(*words);
    // A word may be a command itself, as after bash -c.
    for (const std::string& word : *words) {
      const std::vector<std::string> parts =
          absl::StrSplit(word, absl::ByAnyChar(" \t\n'\";"), absl::SkipEmpty());
      if (parts.size() > 1) learn({parts.begin(), parts.end()});
    }
  }
}

std::string Secrets::Hide(std::string_view text) const {
  static const RE2 in_address(R"((://)[^/\s"']*(@)|(://[^\s?"']*\?)[^\s"']*=[^\s"']*)",
                              RE2::Latin1);
  static const RE2 known(
      R"(\b(?:twinrun_[0-9a-f]{64}|hf_[A-Za-z0-9]{30,}|gh[pousr]_[A-Za-z0-9]{30,}|sk-[\w-]{30,}|AKIA[A-Z0-9]{16}))",
      RE2::Latin1);
  std::string hidden = absl::StrReplaceAll(text, values_);
  RE2::GlobalReplace(&hidden, in_address, absl::StrCat(R"(\1\3)", kHidden, R"(\2)"));
  RE2::GlobalReplace(&hidden, known, kHidden);
  HideAssignments(hidden);
  return hidden;
}

void Secrets::HideIn(Message& message) const {
  const google::protobuf::Reflection& access = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  access.ListFields(message, &fields);
  // An entry of a map, or a FingerprintDifference: its first field names the others.
  const bool is_named = message.GetDescriptor()->map_key() != nullptr ||
                        message.GetDescriptor()->name() == "FingerprintDifference";
  const FieldDescriptor* first = message.GetDescriptor()->field(0);
  const std::string name = is_named ? access.GetString(message, first) : "";
  const bool is_secret =
      (message.GetDescriptor()->name() == "EnvEntry" || name.starts_with("env.")) &&
      IsSecretName(name);
  for (const FieldDescriptor* field : fields) {
    if (field->type() == FieldDescriptor::TYPE_MESSAGE) {
      if (!field->is_repeated()) HideIn(*access.MutableMessage(&message, field));
      for (int i = 0; field->is_repeated() && i < access.FieldSize(message, field); ++i)
        HideIn(*access.MutableRepeatedMessage(&message, field, i));
    } else if (field->type() != FieldDescriptor::TYPE_STRING || IsIdentifier(*field) ||
               (is_named && field == first)) {
      continue;
    } else if (!field->is_repeated()) {
      access.SetString(&message, field,
                       is_secret ? std::string(kHidden) : Hide(access.GetString(message, field)));
    } else {
      const auto list = access.GetRepeatedFieldRef<std::string>(message, field);
      const Words words(list.begin(), list.end());
      for (int i = 0; i < words.size(); ++i)
        access.SetRepeatedString(&message, field, i, Hide(words[i]));
      FindInWords(words, [&](std::string_view flag, int word, size_t start) {
        if (IsOrdinary(flag, words[word].substr(start))) return;
        access.SetRepeatedString(&message, field, word,
                                 absl::StrCat(words[word].substr(0, start), kHidden));
      });
    }
  }
}

}  // namespace twinrun
