#include "audit/compare/printed.h"

#include <algorithm>
#include <deque>
#include <map>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "audit/compare/result_files.h"
#include "platform/files.h"
#include "platform/node_files.h"
#include "platform/text.h"
#include "re2/re2.h"

namespace twinrun {
namespace {

constexpr size_t kLinesShown = 3;
constexpr size_t kLongestLineShown = 300;

// A line's first field is its words, and each of its numbers follows.
using LineFields = std::vector<const v1::ResultField*>;

std::vector<LineFields> LinesOf(const v1::ResultFile& file) {
  std::vector<LineFields> lines;
  for (const v1::ResultField& field : file.fields()) {
    if (lines.empty() || lines.back()[0]->line() != field.line()) lines.emplace_back();
    lines.back().push_back(&field);
  }
  return lines;
}

// Returns, for each pair of lines that differ, the line number in each run.
std::vector<std::array<int, 2>> DifferingLines(const FilePair& files, const OwnNames& names) {
  std::array lines = {LinesOf(*files[0]), LinesOf(*files[1])};
  const auto match = [&](const LineFields& first, const LineFields& second) {
    return std::ranges::equal(first, second,
                              [&](const auto* a, const auto* b) { return names.Match(*a, *b); });
  };
  // Ranks and threads print in any order, so the matching line may come a little later.
  constexpr ptrdiff_t kLookAhead = 64;
  std::map<std::string, std::deque<const LineFields*>> by_words;
  for (const LineFields& line : lines[1]) by_words[line[0]->name()].push_back(&line);
  std::erase_if(lines[0], [&](const LineFields& line) {
    std::deque<const LineFields*>& alike = by_words[line[0]->name()];
    const auto end = alike.begin() + std::min(kLookAhead, std::ssize(alike));
    const auto equal =
        std::find_if(alike.begin(), end, [&](const auto* other) { return match(line, *other); });
    if (equal == end) return false;
    alike.erase(equal);
    return true;
  });
  std::vector<std::array<int, 2>> differing;
  std::array<std::vector<int>, 2> other_words;
  for (const LineFields& line : lines[0]) {
    std::deque<const LineFields*>& alike = by_words[line[0]->name()];
    if (alike.empty()) {
      other_words[0].push_back(line[0]->line());
      continue;
    }
    differing.push_back({line[0]->line(), (*alike.front())[0]->line()});
    alike.pop_front();
  }
  for (const auto& [words, alike] : by_words) {
    for (const LineFields* line : alike) other_words[1].push_back((*line)[0]->line());
  }
  std::ranges::sort(other_words[1]);
  // An extra line in one run, such as a download's progress, is not a different result.
  for (size_t i = 0; i < std::min(other_words[0].size(), other_words[1].size()); ++i)
    differing.push_back({other_words[0][i], other_words[1][i]});
  std::ranges::sort(differing);
  return differing;
}

std::string LineOfLog(std::string_view log, int number) {
  for (std::string_view line : absl::StrSplit(log, '\n')) {
    if (--number > 0) continue;
    line = absl::StripTrailingAsciiWhitespace(line);
    return ValidUtf8(line.substr(line.rfind('\r') + 1, kLongestLineShown));
  }
  return "";
}

}  // namespace

PrintedComparison ComparePrinted(const std::array<const v1::Results*, 2>& runs,
                                 const std::array<std::string, 2>& stdouts) {
  PrintedComparison result;
  const OwnNames names(runs);
  for (const FilePair& files : PairFiles(runs, names)) {
    if (files[0] == nullptr || files[1] == nullptr ||
        files[0]->kind() != v1::ResultFile::KIND_PRINTED)
      continue;
    const std::vector<std::array<int, 2>> differing = DifferingLines(files, names);
    result.differing += static_cast<int>(differing.size());
    const size_t shown = std::min(differing.size(), kLinesShown - result.first_lines.size());
    int node = 0;
    const bool has_text =
        shown > 0 && (files[0]->path() == "stdout" ||
                      RE2::FullMatch(files[0]->path(), R"(stdout \(node (\d+)\))", &node));
    const auto text = [&](int side) {
      const fs::path path = fs::path(stdouts[side]).replace_filename(NodePrefix(node) + "stdout");
      return has_text ? ReadFile(node == 0 ? fs::path(stdouts[side]) : path).value_or("") : "";
    };
    const std::array logs = {text(0), text(1)};
    for (const auto& [first, second] : std::span(differing).first(shown)) {
      v1::PrintedLine& line = result.first_lines.emplace_back();
      line.set_log(files[0]->path());
      line.set_line(first);
      line.set_first(LineOfLog(logs[0], first));
      line.set_second(LineOfLog(logs[1], second));
    }
  }
  return result;
}

}  // namespace twinrun
