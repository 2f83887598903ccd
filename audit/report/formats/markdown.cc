#include "audit/report/formats/markdown.h"

#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "platform/text.h"
#include "re2/re2.h"

namespace twinrun {
namespace {

using absl::StrAppend;
using absl::StrCat;

// Returns a run of backticks that is longer than any in the text.
std::string Fence(std::string_view text, size_t least) {
  std::string fence(least, '`');
  while (absl::StrContains(text, fence)) fence += '`';
  return fence;
}

std::string CodeSpan(std::string_view text) {
  const std::string line = Printable(text);
  const std::string fence = Fence(line, 1);
  return fence.size() == 1 ? StrCat("`", line, "`") : StrCat(fence, " ", line, " ", fence);
}

// No escape keeps GitHub from linking an address, a mention or an issue, so those become code.
std::string Inline(std::string_view text) {
  static const RE2 linked(R"(@|#\d|://|www\.)");
  return absl::StrJoin(absl::StrSplit(Printable(text), ' ', absl::SkipEmpty()), " ",
                       [](std::string* out, std::string_view word) {
                         if (RE2::PartialMatch(word, linked))
                           return StrAppend(out, CodeSpan(absl::StrReplaceAll(word, {{"|", "¦"}})));
                         for (const char c : word)
                           StrAppend(out, absl::StrContains("\\`*_[]<>|~&#$", c) ? "\\" : "",
                                     std::string_view(&c, 1));
                       });
}

std::string Fenced(std::string_view lines, std::string_view language = "") {
  const std::string text = PrintableLines(lines);
  const std::string fence = Fence(text, 3);
  return StrCat("\n", fence, language, "\n", text, "\n", fence, "\n\n");
}

std::string Of(const Fact& fact) {
  const std::string label = Inline(fact.label);
  const std::string start = StrCat(fact.label.starts_with(' ') || label.empty() ? "  - " : "- ",
                                   label.empty() ? "" : StrCat("**", label, ":** "));
  if (fact.verbatim && absl::StrContains(fact.text, '\n'))
    return StrCat(start, "\n", Fenced(fact.text));
  return StrCat(start, fact.verbatim ? CodeSpan(fact.text) : Inline(fact.text), "\n");
}

std::string Of(const Grid& grid) {
  std::string text = "\n|";
  for (const std::string& name : grid.heading) StrAppend(&text, " ", Inline(name), " |");
  text += "\n|";
  for (size_t i = 0; i < grid.heading.size(); ++i) text += "---|";
  for (int i = 0; i < std::ssize(grid.rows); ++i) {
    text += i == grid.marked ? "\n| ▶" : "\n|";
    for (const Cell& cell : grid.rows[i])
      StrAppend(&text, " ", Inline(absl::StrReplaceAll(cell.text, {{"\n", "; "}})), " |");
  }
  return text + "\n\n";
}

std::string Of(const Listing& listing) {
  const std::string title =
      listing.title.empty() || listing.lines.empty() || listing.lines[0].number.empty()
          ? Inline(listing.title)
          : "";
  if (listing.lines.empty()) return StrCat("\n", title, "\n\n");
  const std::string lines =
      absl::StrJoin(listing.lines, "\n", [](std::string* out, const ListingLine& line) {
        if (!line.number.empty())
          absl::StrAppendFormat(out, "%s%4s  ", line.tone == "marked" ? ">" : " ", line.number);
        *out += line.text;
      });
  return StrCat(title.empty() ? "" : "\n" + title + "\n",
                Fenced(lines, listing.lines[0].tone == "quiet" ? "diff" : ""));
}

std::string Of(const Paragraph& paragraph) { return StrCat("\n", Inline(paragraph.text), "\n\n"); }

template <typename Drawn>
std::string Of(const Drawn&) {
  return "";
}

}  // namespace

std::string Markdown(const Document& document) {
  std::string text =
      StrCat("## ", Inline(document.headline), "\n\n", Inline(document.title), "\n\n");
  for (const Fact& fact : document.about) text += Of(fact);
  for (const Section& section : document.sections) {
    std::string body;
    for (const Outline::Part& part : section.body.parts()) {
      const std::string next = std::visit([](const auto& one) { return Of(one); }, part);
      body += body.ends_with("\n\n") ? absl::StripPrefix(next, "\n") : next;
    }
    if (section.folded || body.empty()) continue;
    StrAppend(&text, text.ends_with("\n\n") ? "" : "\n", "### ", Inline(section.title), "\n\n",
              absl::StripAsciiWhitespace(body), "\n");
  }
  return text;
}

}  // namespace twinrun
