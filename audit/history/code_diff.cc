#include "audit/history/code_diff.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "audit/journals/alignment.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using Entry = v1::SnapshotEntry;

constexpr int kMaxFiles = 200;
constexpr size_t kMaxDiffSize = size_t{64} << 10;
constexpr int kContext = 3;

bool AreSame(const Entry& first, const Entry& second) {
  return first.kind() == second.kind() && first.executable() == second.executable() &&
         first.link_target() == second.link_target() &&
         std::ranges::equal(first.chunks(), second.chunks());
}

// Returns an empty diff unless both files are text and fit in one chunk.
absl::StatusOr<std::string> DiffFiles(const std::array<const Entry*, 2>& files,
                                      const AuditContext& context) {
  std::array<std::string, 2> texts;
  for (const int side : {0, 1}) {
    if (files[side]->chunks_size() > 1) return "";
    if (files[side]->chunks().empty()) continue;
    ABSL_ASSIGN_OR_RETURN(texts[side], context.chunk(files[side]->chunks(0)));
    if (absl::StrContains(texts[side], '\0')) return "";
  }
  const std::string diff = DiffLines(texts[0], texts[1]);
  return ValidUtf8(diff.size() > kMaxDiffSize ? diff.substr(0, kMaxDiffSize) + "\n...\n" : diff);
}

}  // namespace

std::string DiffLines(std::string_view first, std::string_view second) {
  std::array<std::vector<std::string_view>, 2> lines;
  std::array<std::vector<int>, 2> numbers;
  std::map<std::string_view, int> known;
  for (const int side : {0, 1}) {
    const std::string_view text = side == 0 ? first : second;
    // Each line keeps its end, so that a last line without one is another line.
    for (size_t start = 0; start < text.size(); start += lines[side].back().size())
      lines[side].push_back(
          text.substr(start, std::min(text.find('\n', start), text.size()) + 1 - start));
    for (const std::string_view line : lines[side])
      numbers[side].push_back(known.emplace(line, known.size()).first->second);
  }
  const std::vector<Aligned> rows = Align(numbers[0], numbers[1]);
  const auto is_shown = [&](int row) {
    return std::ranges::any_of(rows.begin() + std::max(row - kContext, 0),
                               rows.begin() + std::min<size_t>(row + kContext + 1, rows.size()),
                               [](const Aligned& near) { return near[0] < 0 || near[1] < 0; });
  };
  std::string diff;
  Aligned before = {0, 0};
  for (int row = 0; row < std::ssize(rows);) {
    const bool shown = is_shown(row);
    std::string hunk;
    Aligned counts = {0, 0};
    for (; row < std::ssize(rows) && is_shown(row) == shown; ++row) {
      const auto [a, b] = rows[row];
      counts = {counts[0] + (a >= 0), counts[1] + (b >= 0)};
      absl::StrAppend(&hunk, a < 0 ? "+" : b < 0 ? "-" : " ", a < 0 ? lines[1][b] : lines[0][a]);
      if (!hunk.ends_with('\n')) hunk += "\n\\ No newline at end of file\n";
    }
    if (shown) {
      absl::StrAppendFormat(&diff, "@@ -%d,%d +%d,%d @@\n%s", before[0] + (counts[0] > 0),
                            counts[0], before[1] + (counts[1] > 0), counts[1], hunk);
    }
    before = {before[0] + counts[0], before[1] + counts[1]};
  }
  return diff;
}

absl::Status AddCodeDiff(const v1::Snapshot& first, const v1::Snapshot& second,
                         const AuditContext& context, v1::Report& report) {
  // Python comes first, as the likeliest cause.
  std::map<std::pair<bool, std::string>, std::array<const Entry*, 2>> by_path;
  for (const int side : {0, 1}) {
    for (const Entry& entry : (side == 0 ? first : second).entries()) {
      if (entry.kind() == Entry::KIND_FOLDER || entry.kind() == Entry::KIND_IN_PLACE) continue;
      by_path[{!entry.path().ends_with(".py"), entry.path()}][side] = &entry;
    }
  }
  for (const auto& [key, files] : by_path) {
    const bool in_both = files[0] != nullptr && files[1] != nullptr;
    if (in_both && AreSame(*files[0], *files[1])) continue;
    if (report.code_diff_size() == kMaxFiles) {
      report.set_more_files(report.more_files() + 1);
      continue;
    }
    v1::FileChange& change = *report.add_code_diff();
    change.set_path(ValidUtf8(key.second));
    change.set_kind(in_both               ? v1::FileChange::KIND_CHANGED
                    : files[0] == nullptr ? v1::FileChange::KIND_ADDED
                                          : v1::FileChange::KIND_REMOVED);
    if (!in_both) continue;
    ABSL_ASSIGN_OR_RETURN(*change.mutable_diff(), DiffFiles(files, context));
  }
  return absl::OkStatus();
}

}  // namespace twinrun
