#include "audit/job/secrets.h"

#include <algorithm>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "re2/re2.h"

namespace twinrun {
namespace {

using Words = google::protobuf::RepeatedPtrField<std::string>;

std::vector<Words*> CommandsOf(v1::JobSpec& spec) {
  std::vector<Words*> commands = {spec.mutable_command(), spec.mutable_resume_args(),
                                  spec.mutable_before()};
  for (v1::Variant& variant : *spec.mutable_variants()) commands.push_back(variant.mutable_args());
  return commands;
}

void Match(std::string_view stored, std::string_view typed, SecretValues& values) {
  static const RE2 up_to_mark(absl::StrCat("(?s)(.*?)(", kMarkPattern, ")"));
  std::vector<std::string> marks;
  std::string pattern = "(?s)";
  for (std::string plain, mark; RE2::Consume(&stored, up_to_mark, &plain, &mark);) {
    absl::StrAppend(&pattern, RE2::QuoteMeta(plain), "(.+)");
    marks.push_back(mark);
  }
  std::vector<std::string_view> groups(marks.size() + 1);
  if (!RE2(pattern + RE2::QuoteMeta(stored))
           .Match(typed, 0, typed.size(), RE2::ANCHOR_BOTH, groups.data(),
                  static_cast<int>(groups.size()))) {
    return;
  }
  for (size_t i = 0; i < marks.size(); ++i) {
    if (groups[i + 1] != marks[i]) values.emplace(marks[i], groups[i + 1]);
  }
}

}  // namespace

SecretValues TakeSecrets(v1::JobSpec& spec) {
  const Secrets secrets = SecretsOf(spec);
  const std::string typed = spec.SerializeAsString();
  std::map<std::string, std::string, std::less<>> marks;
  int count = 0;
  const auto mark = [&](std::string_view secret) {
    std::string& own = marks[std::string(secret)];
    // Skips marks that the spec already contains, as it can when an export's spec is submitted.
    while (own.empty() || absl::StrContains(typed, own))
      own = ++count == 1 ? std::string(kHidden) : absl::StrCat("(hidden ", count, ")");
    return own;
  };
  for (Words* words : CommandsOf(spec)) {
    const std::vector<std::string> hidden =
        secrets.HideCommand({words->begin(), words->end()}, mark);
    words->Assign(hidden.begin(), hidden.end());
  }
  // The variables are sorted, so that equal specs get equal marks.
  for (const auto& [name, value] :
       std::map<std::string, std::string>(spec.env().begin(), spec.env().end())) {
    (*spec.mutable_env())[name] = secrets.HideVariable(name, value, mark);
  }
  spec.set_name(secrets.Hide(spec.name()));
  SecretValues values;
  for (const auto& [secret, own] : marks) values[own] = secret;
  return values;
}

SecretValues MatchSecrets(const v1::JobSpec& stored, const v1::JobSpec& typed) {
  SecretValues values;
  const auto match = [&](const Words& first, const Words& second) {
    for (int i = 0; i < first.size() && first.size() == second.size(); ++i)
      Match(first[i], second[i], values);
  };
  match(stored.command(), typed.command());
  for (const v1::Variant& variant : stored.variants()) {
    const auto same = std::ranges::find(typed.variants(), variant.name(), &v1::Variant::name);
    if (same != typed.variants().end()) match(variant.args(), same->args());
  }
  for (const auto& [name, value] : stored.env()) {
    if (typed.env().contains(name)) Match(value, typed.env().at(name), values);
  }
  return values;
}

Secrets SecretsOf(v1::JobSpec spec) {
  Secrets secrets;
  for (const Words* words : CommandsOf(spec)) secrets.LearnCommand({words->begin(), words->end()});
  for (const auto& [name, value] : spec.env()) secrets.LearnVariable(name, value);
  return secrets;
}

}  // namespace twinrun
