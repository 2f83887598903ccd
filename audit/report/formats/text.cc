#include "audit/report/formats/text.h"

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "audit/report/sections/causes.h"
#include "audit/report/sections/changes.h"
#include "audit/report/sections/diagnosis.h"
#include "audit/report/sections/diff.h"
#include "audit/report/sections/findings.h"
#include "audit/report/sections/patch.h"
#include "audit/report/sections/record.h"
#include "audit/report/sections/restarts.h"
#include "audit/report/sections/results.h"
#include "audit/report/sections/seeds.h"
#include "audit/verdict/headline.h"
#include "audit/verdict/observations.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrAppend;
using absl::StrCat;

constexpr size_t kIndent = 17;

std::string Painted(std::string_view code, const std::string& text, const TextStyle& style) {
  return style.colour ? StrCat("\x1b[", code, "m", text, "\x1b[0m") : text;
}

std::string Title(const v1::Report& report, const TextStyle& style) {
  const char* colour = Passes(report) ? "1;32" : report.verdict() == v1::DIVERGED ? "1;31" : "1;33";
  const std::string line = Printable(report.headline());
  // The answer of a seeds audit is not a verdict, so it gets no colour.
  const std::string verdict = VerdictWord(report);
  const size_t word = line.starts_with(verdict) && !report.seeds().answered() ? verdict.size() : 0;
  return StrCat(word > 0 ? Painted(colour, line.substr(0, word), style) : "", line.substr(word),
                "\n");
}

std::string Wrapped(std::string_view value, size_t width) {
  std::string text;
  size_t column = kIndent;
  for (const std::string_view word : absl::StrSplit(Printable(value), ' ')) {
    if (column > kIndent) {
      const bool fits = width == 0 || column + 1 + word.size() <= width;
      text += fits ? " " : "\n" + std::string(kIndent, ' ');
      column = fits ? column + 1 : kIndent;
    }
    text += word;
    column += word.size();
  }
  return text;
}

void AppendFact(const Fact& fact, const TextStyle& style, std::string& text) {
  std::string_view name = fact.label;
  const auto label = [&] {
    return Painted("2", absl::StrFormat("  %-*s", kIndent - 2, std::exchange(name, "")), style);
  };
  if (!fact.verbatim) return StrAppend(&text, label(), Wrapped(fact.text, style.width), "\n");
  for (const std::string_view line : absl::StrSplit(fact.text, '\n'))
    StrAppend(&text, label(), Printable(absl::StrReplaceAll(line, {{"\t", "    "}})), "\n");
}

void AppendGrid(const Grid& grid, const TextStyle& style, std::string& text) {
  std::vector<std::vector<std::string>> rows = {grid.heading};
  for (const std::vector<Cell>& cells : grid.rows) {
    std::ranges::transform(cells, std::back_inserter(rows.emplace_back()), &Cell::text);
  }
  const std::vector<std::string> lines = AlignColumns(rows);
  StrAppend(&text, text.ends_with("\n\n") ? "" : "\n", "  ", Painted("2", lines[0], style), "\n");
  for (size_t i = 1; i < lines.size(); ++i) StrAppend(&text, "  ", lines[i], "\n");
  text += '\n';
}

}  // namespace

std::string TextOf(const Outline& outline, const TextStyle& style) {
  std::string text;
  for (const Outline::Part& part : outline.parts()) {
    if (const auto* fact = std::get_if<Fact>(&part)) AppendFact(*fact, style, text);
    if (const auto* grid = std::get_if<Grid>(&part)) AppendGrid(*grid, style, text);
    if (const auto* listing = std::get_if<Listing>(&part)) {
      // A listing is not indented, so that it can be copied.
      for (const ListingLine& line : listing->lines)
        StrAppend(&text, "\n", PrintableLines(line.text));
      text += "\n\n";
    }
  }
  return text;
}

std::string TextReport(const v1::Report& report, const TextStyle& style) {
  Outline page;
  if (report.has_seeds()) {
    AddSeedStudy(report.seeds(), page);
    AddRunToRun(report, page);
  } else {
    AddDivergence(report, page);
  }
  AddMismatch(report, page);
  AddRestarts(report, page);
  report.has_diff() ? AddDiff(report, page) : AddCauses(report, page);
  AddPatch(report.patch(), page);
  if (report.has_diagnosis()) AddDiagnosis(report.diagnosis(), FirstFingerprint(report), page);
  AddPrinted(report, page);
  AddObstacle(report, page);
  AddRechecks(report, page);
  AddRecord(report.record(), page);
  AddConditions(report, page);
  AddChanges(report, page);
  for (const std::string& warning : report.warnings()) page.Row("warning", warning);
  if (report.record().steps() > 0 && report.record().rechecks().empty())
    page.Row("next", "twinrun recheck " + report.job());
  if (style.names_job) page.Row("report", StrCat("twinrun show ", report.job(), " --open"));
  return Title(report, style) + TextOf(page, style);
}

}  // namespace twinrun
