#include "audit/report/outline.h"

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace twinrun {

void Outline::Row(std::string_view label, std::string_view text) {
  if (!text.empty()) Add(Fact{std::string(label), std::string(text)});
}

void Outline::Block(std::string_view label, std::string_view lines) {
  const std::string text = absl::StrJoin(absl::StrSplit(lines, '\n', absl::SkipWhitespace()), "\n");
  if (!text.empty()) Add(Fact{std::string(label), text, true});
}

void Outline::Code(std::string_view lines, std::string_view title) {
  if (lines.empty()) return;
  Listing listing = {std::string(title)};
  for (const std::string_view line : absl::StrSplit(absl::StripSuffix(lines, "\n"), '\n'))
    listing.lines.push_back({std::string(line)});
  Add(std::move(listing));
}

void Outline::Table(const std::vector<std::vector<std::string>>& rows) {
  Grid grid = {rows[0]};
  for (size_t i = 1; i < rows.size(); ++i) {
    std::vector<Cell>& cells = grid.rows.emplace_back();
    for (const std::string& text : rows[i]) cells.push_back({text});
  }
  Add(std::move(grid));
}

}  // namespace twinrun
