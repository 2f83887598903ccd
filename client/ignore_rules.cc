#include "client/ignore_rules.h"

#include <fnmatch.h>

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

IgnoreRules::IgnoreRules() {
  Add(".git\n.hg/\n.svn/\n__pycache__/\n.cache/\n.mypy_cache/\n.pytest_cache/\n.ruff_cache/\n"
      ".ipynb_checkpoints/\n.tox/\n.nox/\nnode_modules/\n.env\n.env.*");
}

void IgnoreRules::Add(std::string_view lines) {
  absl::ConsumePrefix(&lines, "\xef\xbb\xbf");
  for (std::string_view line : absl::StrSplit(lines, absl::ByAnyChar("\r\n"))) {
    line = absl::StripTrailingAsciiWhitespace(line);
    if (line.empty() || line[0] == '#') continue;
    Rule rule;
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

bool IgnoreRules::Ignores(std::string_view path, bool is_folder) const {
  const std::vector<std::string> names = absl::StrSplit(path, '/');
  for (auto rule = rules_.rbegin(); rule != rules_.rend(); ++rule) {
    if ((is_folder || !rule->only_folders) && Matches(rule->parts, names)) return !rule->keeps;
  }
  return false;
}

}  // namespace twinrun
