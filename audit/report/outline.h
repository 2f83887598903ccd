// What a report or a page says, before it is laid out as text, Markdown or HTML. All text is plain.

#ifndef AUDIT_REPORT_OUTLINE_H_
#define AUDIT_REPORT_OUTLINE_H_

#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "audit/report/figures.h"

namespace twinrun {

// A label that starts with spaces nests under the fact above, and an empty label continues it.
struct Fact {
  std::string label;
  std::string text;
  // Whether the text keeps its line breaks and is never wrapped.
  bool verbatim = false;
};

struct Cell {
  std::string text;
  // "identical", "diverged" or "inconclusive" for a verdict or the like, "code", "quiet" or none.
  std::string tone = {};
  // The path on the service's web site that the cell links to, if any.
  std::string link = {};
};

struct Grid {
  std::vector<std::string> heading;
  std::vector<std::vector<Cell>> rows = {};
  // The index of the row to highlight, or -1.
  int marked = -1;
};

struct ListingLine {
  std::string text;
  // "marked", "added", "removed", "quiet" or none.
  std::string tone = {};
  std::string number = {};
};

struct Listing {
  std::string title;
  std::vector<ListingLine> lines = {};
  // On a wide page, it stands beside the next or the last such listing.
  bool is_half = false;
};

struct Paragraph {
  std::string text;
};

struct Link {
  std::string text;
  std::string path;
};

struct Links {
  std::vector<Link> links;
};

struct Field {
  std::string name;
  std::string label;
  // The type of an HTML input, or "select".
  std::string type;
  std::string value = {};
  std::vector<std::string> options = {};
};

struct Form {
  std::string path;
  std::string method;
  std::vector<Field> fields;
  std::string button;
};

// The parts of one section, in order.
class Outline {
 public:
  using Part = std::variant<Fact, Grid, Listing, Paragraph, Plot, Strips, Links, Form>;

  // Each of these three adds nothing for empty text.
  void Row(std::string_view label, std::string_view text);
  void Block(std::string_view label, std::string_view lines);
  void Code(std::string_view lines, std::string_view title = "");
  // The first row is the heading.
  void Table(const std::vector<std::vector<std::string>>& rows);
  void Add(Part part) { parts_.push_back(std::move(part)); }

  const std::vector<Part>& parts() const { return parts_; }

 private:
  std::vector<Part> parts_;
};

struct Section {
  std::string title;
  Outline body = {};
  // A folded section is reference material. It starts closed, and is left out of Markdown.
  bool folded = false;
};

struct Document {
  std::string title;
  // The name of a verdict, or empty.
  std::string verdict = {};
  // It is highlighted if the headline starts with it. Empty means the verdict.
  std::string word = {};
  std::string headline = {};
  std::vector<Fact> about = {};
  std::vector<Link> links = {};
  // A section with an empty body is left out.
  std::deque<Section> sections = {};
  // Whether the contents may still change, so that a page of the site should refresh them.
  bool live = false;

  Outline& Add(std::string name) { return sections.emplace_back(std::move(name)).body; }
  Outline& AddFolded(std::string name) {
    return sections.emplace_back(std::move(name), Outline(), true).body;
  }
};

}  // namespace twinrun

#endif  // AUDIT_REPORT_OUTLINE_H_
