#include "audit/report/sections/changes.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "platform/enum_word.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;

constexpr size_t kDifferencesShown = 12;
constexpr size_t kCodeLinesShown = 80;

std::string Shown(const std::string& value) {
  const bool is_digest = value.size() >= 40 && std::ranges::all_of(value, absl::ascii_isxdigit);
  return value.empty() ? "nothing" : is_digest ? value.substr(0, 12) : Printable(value);
}

// Of two commands, shows only the span of words that differ, and one more word on each side.
std::array<std::string, 2> ShownValues(const v1::FingerprintDifference& difference) {
  if (difference.field() != "command")
    return {Shown(difference.first()), Shown(difference.second())};
  const std::vector<std::string> first = absl::StrSplit(difference.first(), ' ');
  const std::vector<std::string> second = absl::StrSplit(difference.second(), ' ');
  const ptrdiff_t before = std::ranges::mismatch(first, second).in1 - first.begin();
  const ptrdiff_t after =
      std::mismatch(first.rbegin(), first.rend() - before, second.rbegin(), second.rend() - before)
          .first -
      first.rbegin();
  const auto middle = [&](const std::vector<std::string>& words) {
    return Printable(StrCat(before > 1 ? "... " : "",
                            absl::StrJoin(words.begin() + std::max<ptrdiff_t>(before - 1, 0),
                                          words.end() - std::max<ptrdiff_t>(after - 1, 0), " "),
                            after > 1 ? " ..." : ""));
  };
  return {middle(first), middle(second)};
}

// Joins the first `limit` lines, and says how many more there are.
std::string Some(std::vector<std::string> lines, size_t limit) {
  if (const size_t count = lines.size(); count > limit + 1) {
    lines.resize(limit);
    lines.push_back(StrCat("and ", count - limit, " more, which --json gives"));
  }
  return absl::StrJoin(lines, "\n");
}

std::string Code(const v1::Report& report) {
  std::vector<std::string> lines;
  for (const v1::FileChange& change : report.code_diff()) {
    lines.push_back(StrCat(Printable(change.path()), ": ", EnumWord(change.kind())));
    for (const std::string_view line : absl::StrSplit(change.diff(), '\n', absl::SkipEmpty())) {
      lines.push_back(StrCat("  ", absl::StrReplaceAll(line, {{"\t", "    "}})));
    }
  }
  if (report.more_files() > 0)
    lines.push_back(StrCat("and ", Counted(report.more_files(), "more file")));
  return Some(std::move(lines), kCodeLinesShown);
}

}  // namespace

void AddChanges(const v1::Report& report, Outline& page) {
  std::vector<std::string> hyperparameters;
  std::vector<std::string> data;
  std::vector<std::string> rest;
  for (const v1::FingerprintDifference& difference : report.fingerprint_diff()) {
    std::string_view field = difference.field();
    if (field == "code_sha256" && !report.code_diff().empty()) continue;
    std::vector<std::string>& lines = absl::ConsumePrefix(&field, "hyperparameters.")
                                          ? hyperparameters
                                      : absl::ConsumePrefix(&field, "data_sha256.") ? data
                                                                                    : rest;
    const auto [first, second] = ShownValues(difference);
    lines.push_back(StrCat(Printable(field), ": ", first, " against ", second));
  }
  page.Block("arguments", Some(std::move(hyperparameters), kDifferencesShown));
  page.Block("data", Some(std::move(data), kDifferencesShown));
  page.Block("runs differ in", Some(std::move(rest), kDifferencesShown));
  page.Block("code", Code(report));
}

void AddChangeSections(const v1::Report& report, Document& document) {
  Grid settings = {{"setting", "first run", "second run"}};
  Grid rest = {{"field", "first run", "second run"}};
  for (const v1::FingerprintDifference& difference : report.fingerprint_diff()) {
    const std::string& field = difference.field();
    const bool of_stack =
        field.starts_with("machine.") || field.starts_with("software.") || field == "stack_id";
    const auto [first, second] = ShownValues(difference);
    (of_stack ? rest : settings).rows.push_back({{field}, {first, "code"}, {second, "code"}});
  }
  if (!settings.rows.empty())
    document.Add("Differences in settings and inputs").Add(std::move(settings));
  if (!rest.rows.empty())
    document.Add("Differences in hardware and libraries").Add(std::move(rest));
  Outline& code = document.Add("Differences in code");
  for (const v1::FileChange& change : report.code_diff()) {
    Listing listing = {StrCat(change.path(), ": ", EnumWord(change.kind()))};
    for (const std::string_view line : absl::StrSplit(change.diff(), '\n', absl::SkipEmpty())) {
      listing.lines.push_back({std::string(line), line[0] == '+'   ? "added"
                                                  : line[0] == '-' ? "removed"
                                                  : line[0] == '@' ? "quiet"
                                                                   : ""});
    }
    code.Add(std::move(listing));
  }
  if (report.more_files() > 0)
    code.Add(Paragraph{StrCat("And ", Counted(report.more_files(), "more file"), ".")});
  const auto has_stack = [](const v1::RunSummary& run) {
    return !run.fingerprint().stack_id().empty();
  };
  if (report.fingerprint_diff().empty() && report.code_diff().empty() && !report.has_seeds() &&
      !report.has_record() && !report.has_diff() && report.restarts().empty() &&
      std::ranges::count_if(report.runs(), has_stack) > 1) {
    document.Add("Differences in setup")
        .Add(Paragraph{"None in what was recorded of the hardware, libraries, settings, code and "
                       "files read."});
  }
}

}  // namespace twinrun
