#include "audit/report/sections/record.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::RecheckResult;

constexpr int kWindowsNamed = 8;
constexpr int kFilesNamed = 3;

std::string Steps(int64_t first, int64_t last) { return StrCat(first, " to ", last); }

std::string Covered(const RecheckResult& recheck) {
  std::vector<std::string> spans;
  for (const v1::Window& window : recheck.windows()) {
    if (window.match() == v1::Window::MATCH_SAME)
      spans.push_back(Steps(window.first_step(), window.last_step()));
  }
  if (spans.size() > kWindowsNamed) {
    const size_t more = spans.size() - kWindowsNamed + 1;
    spans.erase(spans.begin() + kWindowsNamed - 1, spans.end() - 1);
    spans[kWindowsNamed - 2] = StrCat(more, " more");
  }
  return spans.empty() ? "" : "steps " + absl::StrJoin(spans, ", ");
}

std::string WhatItProves(const RecheckResult& recheck) {
  const auto same =
      std::ranges::count(recheck.windows(), v1::Window::MATCH_SAME, &v1::Window::match);
  if (same == 0 || same < recheck.windows_size()) return "";
  if (same == recheck.all_windows()) return "every recorded step repeats";
  if (recheck.bad_share() == 0) return "only these steps, since none were drawn at random";
  return StrCat("had ", std::ceil(100 * recheck.bad_share()),
                "% of the windows been bad, this draw would have found one with 95% confidence");
}

std::string Seed(const v1::Recheck& request) {
  if (request.at() > 0) return "";
  return StrCat(request.seed(), request.seed_is_random() ? " (made up by twinrun)" : " (given)");
}

std::string Describe(const v1::RecordedPart& part) {
  std::string text =
      part.steps() == 0 ? "no steps"
                        : "steps " + Steps(part.after_step() + 1, part.after_step() + part.steps());
  if (part.has_loaded())
    absl::StrAppend(&text, ", from ", part.loaded().path(), " of ", part.loaded().run());
  absl::StrAppend(&text, "; ", part.summary());
  if (const int64_t again = part.steps() - part.kept_steps(); again > 0)
    absl::StrAppend(&text, "; a later part took the last ", again, " again");
  return text;
}

Cell MatchCell(v1::Window::Match match) {
  switch (match) {
    case v1::Window::MATCH_SAME:
      return {"same", "identical"};
    case v1::Window::MATCH_DIFFERENT:
      return {"different", "diverged"};
    case v1::Window::MATCH_NOT_REACHED:
      return {"not reached", "inconclusive"};
    default:
      return {"not run", "quiet"};
  }
}

void AddRecheckSection(const RecheckResult& recheck, Outline& page) {
  page.Row("result", recheck.sentence());
  page.Row("seed", Seed(recheck.request()));
  page.Row("that shows", WhatItProves(recheck));
  Grid grid = {{"steps", "of", "started from", "against the record", "run"}};
  for (const v1::Window& window : recheck.windows()) {
    const std::string& start = window.detail().empty() ? window.checkpoint() : window.detail();
    grid.rows.push_back(
        {{Steps(window.first_step(), window.last_step())},
         {window.part()},
         start.empty() ? Cell{"a snapshot, or its part's start", "quiet"} : Cell{start},
         MatchCell(window.match()),
         {window.run(), "quiet"}});
  }
  if (!grid.rows.empty()) page.Add(std::move(grid));
}

}  // namespace

void AddMismatch(const v1::Report& report, Outline& page) {
  const auto& rechecks = report.record().rechecks();
  const auto recheck = std::ranges::find(rechecks, report.headline(), &RecheckResult::sentence);
  if (!report.has_divergence() || recheck == rechecks.end()) return;
  if (recheck->mismatch() == RecheckResult::MISMATCH_CHANGED)
    page.Row("next", "Put back what has changed, and recheck it again.");
  if (recheck->mismatch() != RecheckResult::MISMATCH_RECORD_ALONE) return;
  page.Row("recorded on", StrCat("rank ", report.divergence().rank(), ", ", recheck->detail()));
  page.Row("that points to",
           report.divergence().step() <= 1
               ? "an input that twinrun does not record, such as a variable or the network, since "
                 "the runs differ from their start"
               : "faulty hardware or outside interference during the recorded run, since the "
                 "script repeats and nothing that was recorded has changed");
}

void AddRechecks(const v1::Report& report, Outline& page) {
  const auto& rechecks = report.record().rechecks();
  if (rechecks.empty()) return;
  const RecheckResult& last = *rechecks.rbegin();
  if (last.sentence() != report.headline()) page.Row("last recheck", last.sentence());
  page.Row("matched", Covered(last));
  page.Row("that shows", WhatItProves(last));
  page.Row("seed", Seed(last.request()));
  for (const RecheckResult& earlier : std::views::take(rechecks, rechecks.size() - 1)) {
    if (earlier.sentence() != report.headline()) page.Row("earlier", earlier.sentence());
  }
}

void AddRecord(const v1::Record& record, Outline& page) {
  for (const v1::RecordedPart& part : record.parts()) page.Row(part.run(), Describe(part));
  for (const std::string& gap : record.gaps()) page.Row("gap", gap);
  std::string_view label = "wrote";
  for (const v1::WrittenFile& file :
       std::views::take(std::views::reverse(record.files()), kFilesNamed)) {
    page.Row(std::exchange(label, ""), StrCat(file.path(), " after step ", file.step(),
                                              " (SHA-256 ", file.sha256().substr(0, 12), ")"));
  }
  if (record.file_count() > kFilesNamed)
    page.Row("", StrCat("and ", record.file_count() - kFilesNamed, " more"));
}

void AddRecordSections(const v1::Report& report, Document& document) {
  if (!report.has_record()) return;
  const v1::Record& record = report.record();
  for (int i = record.rechecks_size(); i > 0; --i)
    AddRecheckSection(record.rechecks(i - 1), document.Add(StrCat("Recheck ", i)));
  Outline& parts = document.Add("The recorded run");
  for (const v1::RecordedPart& part : record.parts()) {
    parts.Row(part.run(), Describe(part));
    if (part.snapshots() > 0)
      parts.Row("  snapshots", StrCat(part.snapshots(), ", in ", part.folder()));
  }
  for (const std::string& gap : record.gaps()) parts.Row("gap", gap);
  parts.Block("seal", record.seal());
  Grid files = {{"file", "after step", "size", "SHA-256"}};
  for (const v1::WrittenFile& file : std::views::reverse(record.files())) {
    files.rows.push_back(
        {{file.path()}, {StrCat(file.step())}, {ShortSize(file.size())}, {file.sha256(), "code"}});
  }
  if (files.rows.empty()) return;
  Outline& written = document.Add("Files that it wrote");
  written.Add(std::move(files));
  if (const int more = record.file_count() - record.files_size(); more > 0)
    written.Add(
        Paragraph{StrCat("And ", Counted(more, "earlier file"), ", which an export lists.")});
}

}  // namespace twinrun
