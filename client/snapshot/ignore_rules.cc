#include "client/snapshot/ignore_rules.h"

#include <fnmatch.h>

#include <algorithm>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace twinrun {
namespace {

bool Matches(std::span<const std::string> parts, std::span<const std::string> names) {
  if (parts.empty() || names.empty()) return parts.empty() && names.empty();
  if (parts[0] == "**") {
    return parts.size() == 1 || Matches(parts.subspan(1), names) ||
           Matches(parts, names.subspan(1));
  }
  return fnmatch(parts[0].c_str(), names[0].c_str(), 0) == 0 &&
         Matches(parts.subspan(1), names.subspan(1));
}

}  // namespace

void IgnoreRules::Add(std::string_view lines, std::string_view folder) {
  absl::ConsumePrefix(&lines, "\xef\xbb\xbf");
  for (std::string_view line : absl::StrSplit(lines, absl::ByAnyChar("\r\n"))) {
    line = absl::StripTrailingAsciiWhitespace(line);
    if (line.empty() || line[0] == '#') continue;
    Rule rule;
    rule.folder = folder;
    rule.keeps = absl::ConsumePrefix(&line, "!");
    rule.only_folders = absl::ConsumeSuffix(&line, "/");
    // A bare name matches at any depth.
    if (!absl::StrContains(line, '/')) rule.parts.emplace_back("**");
    for (const std::string_view part : absl::StrSplit(line, '/', absl::SkipEmpty())) {
      if (part != ".") rule.parts.emplace_back(part);
    }
    rules_.push_back(std::move(rule));
  }
}

std::optional<bool> IgnoreRules::Ignores(std::string_view path, bool is_folder) const {
  if (rules_.empty()) return std::nullopt;
  const std::vector<std::string> names = absl::StrSplit(path, '/');
  for (auto rule = rules_.rbegin(); rule != rules_.rend(); ++rule) {
    if ((rule->only_folders && !is_folder) || !path.starts_with(rule->folder)) continue;
    if (Matches(rule->parts, std::span(names).subspan(std::ranges::count(rule->folder, '/'))))
      return !rule->keeps;
  }
  return std::nullopt;
}

}  // namespace twinrun
