#include "audit/report/sections/causes.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "audit/verdict/places.h"
#include "audit/verdict/source_lines.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrAppend;
using absl::StrCat;

constexpr int kTypesShown = 6;

std::string Types(const google::protobuf::RepeatedPtrField<std::string>& types) {
  const int shown = std::min(types.size(), kTypesShown);
  return StrCat(absl::StrJoin(types.begin(), types.begin() + shown, ", "),
                types.size() > shown ? StrCat(" and ", types.size() - shown, " more") : "");
}

std::string OperatorLine(const v1::Cause& cause) {
  std::vector<std::string> parts;
  if (!cause.module().empty()) parts.push_back(StrCat("in ", cause.module()));
  if (!cause.backward_node().empty()) parts.push_back(StrCat("run by ", cause.backward_node()));
  if (!cause.output_types().empty()) {
    parts.push_back(StrCat("(", Types(cause.input_types()), ") to ", Types(cause.output_types())));
  }
  return absl::StrJoin(parts, ", ");
}

std::string RerunLine(const v1::Rerun& rerun) {
  if (rerun.calls() == 0) return "";
  const std::string start = StrCat(rerun.calls(), " calls on the same inputs gave ");
  if (rerun.distinct_results() == 1)
    return start + "one result, so the size of its differences is not known";
  return StrCat(start, rerun.distinct_results(), " results, apart in up to ",
                rerun.differing_elements(), " of ", Counted(rerun.elements(), "element"),
                " and by up to ", Counted(rerun.max_ulps(), "ULP"));
}

void AddDetails(const v1::Report& report, const v1::Cause& cause, std::string_view indent,
                Outline& page) {
  const auto row = [&](std::string_view label, std::string_view text) {
    page.Row(StrCat(indent, label), text);
  };
  row("called from", absl::StrJoin(cause.callers(), ", from "));
  if (!cause.op().empty() || !cause.output_types().empty()) row("operator", OperatorLine(cause));
  row("run again", RerunLine(cause.rerun()));
  row("fix", cause.fix());
  row(cause.confirmed() ? "confirmed" : "unconfirmed", cause.evidence());
  if (cause.rerun().reproducer_run().empty()) return;
  row("reproducer", StrCat("twinrun show ", report.job(),
                           " --reproducer > reproducer.py  (it holds training data)"));
}

std::string FileAndLine(const std::string& file, int line) {
  return file.empty() ? "" : StrCat(file, ":", line);
}

std::string SeenOnRank(const v1::Report& report, const v1::Cause& cause) {
  if (report.coverage().ranks() <= 1) return "";
  const std::string place = DescribePlace(cause);
  return StrCat(" (seen on rank ", cause.rank(), place.empty() ? "" : ", ", place, ")");
}

Cell MatchCell(v1::TracedEvent::Match match) {
  if (match == v1::TracedEvent::MATCH_SAME) return {"same", "identical"};
  if (match == v1::TracedEvent::MATCH_DIFFERENT) return {"differ", "diverged"};
  return match == v1::TracedEvent::MATCH_ONE_RUN ? Cell{"one run only", "diverged"}
                                                 : Cell{"none", "quiet"};
}

}  // namespace

std::string CauseLine(const v1::Cause& cause) {
  return cause.file().empty() ? cause.summary()
                              : StrCat(FileAndLineOf(cause), "  ", cause.summary());
}

void AddCauses(const v1::Report& report, Outline& page) {
  int number = 0;
  for (const v1::Cause& cause : report.causes()) {
    if (cause.kind() == v1::Cause::KIND_LOST_STATE) continue;
    std::string label = cause.confirmed() ? "cause" : "suspect";
    if (report.causes_size() > 1) StrAppend(&label, " ", ++number);
    page.Row(label, StrCat(CauseLine(cause), SeenOnRank(report, cause)));
    AddDetails(report, cause, "  ", page);
  }
  for (const std::string& note : report.explanation().notes()) page.Row("note", note);
}

void AddCauseSections(const v1::Report& report, Document& document) {
  int number = 0;
  for (const v1::Cause& cause : report.causes()) {
    Outline& page =
        document.Add(StrCat(cause.confirmed() ? "Cause" : "Suspect",
                            report.causes_size() > 1 ? StrCat(" ", ++number) : "", " and fix"));
    page.Add(Paragraph{StrCat(cause.file().empty() ? "" : FileAndLineOf(cause) + ": ",
                              cause.summary(), SeenOnRank(report, cause))});
    Listing listing = {cause.file()};
    for (const v1::SourceLine& line : cause.source())
      listing.lines.push_back(
          {line.text(), line.number() == cause.line() ? "marked" : "", StrCat(line.number())});
    if (!listing.lines.empty()) page.Add(std::move(listing));
    AddDetails(report, cause, "", page);
  }
  Outline& notes = document.Add("The search for causes");
  for (const std::string& note : report.explanation().notes()) notes.Add(Paragraph{note});
}

void AddTraceSections(const v1::Report& report, Document& document) {
  for (const v1::Cause& cause : report.causes()) {
    if (cause.trace().empty()) continue;
    Grid grid = {{"step", "event", "inputs", "outputs", "line", "module", "gives"}};
    for (const v1::TracedEvent& event : cause.trace()) {
      if (event.origin()) grid.marked = static_cast<int>(grid.rows.size());
      grid.rows.push_back({{StrCat(event.step())},
                           {event.name(), "code"},
                           MatchCell(event.inputs()),
                           MatchCell(event.outputs()),
                           {FileAndLine(event.file(), event.line())},
                           {event.module()},
                           {Types(event.output_types()), "quiet"}});
    }
    Outline& page = document.Add(
        StrCat("Operators round ", cause.file().empty() ? cause.op() : FileAndLineOf(cause)));
    page.Add(Paragraph{
        "From two replays, aligned event by event. The arrow marks where this difference arises."});
    page.Add(std::move(grid));
  }
}

}  // namespace twinrun
