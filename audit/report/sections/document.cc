#include "audit/report/sections/document.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "audit/job/message_fields.h"
#include "audit/report/plots/timeline_plots.h"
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
#include "platform/enum_word.h"
#include "platform/text.h"
#include "re2/re2.h"

namespace twinrun {
namespace {

using absl::StrCat;

constexpr int64_t kTailSize = 8 << 10;

// Removes colours, and keeps only the last state of each progress bar.
std::string PlainLog(std::string_view bytes) {
  static const RE2 escape(R"(\x1b\[[0-9;?]*[A-Za-z])");
  std::string text = absl::StrReplaceAll(ValidUtf8(bytes), {{"\r\n", "\n"}});
  RE2::GlobalReplace(&text, escape, "");
  return absl::StrJoin(absl::StrSplit(text, '\n'), "\n",
                       [](std::string* out, std::string_view line) {
                         line = absl::StripTrailingAsciiWhitespace(line);
                         out->append(line.substr(line.rfind('\r') + 1));
                       });
}

void AddProgress(const v1::Job& job, Document& document) {
  Outline& page = document.Add("Progress");
  page.Row("waits", job.wait_reason());
  Grid grid = {{"run", "state", "step", "host", "purpose"}};
  for (const v1::Run& run : job.runs()) {
    grid.rows.push_back({{run.plan().name()},
                         {EnumWord(run.state())},
                         {StrCat(run.steps())},
                         {run.host()},
                         {run.plan().purpose(), "quiet"}});
  }
  if (!grid.rows.empty()) page.Add(std::move(grid));
}

void AddCoverage(const v1::Report& report, Outline& page) {
  AddConditions(report, page);
  const v1::Coverage& coverage = report.coverage();
  page.Row("compared",
           absl::StrJoin(coverage.components(), ", ", [](std::string* out, int component) {
             *out += absl::StrReplaceAll(EnumWord(static_cast<v1::Component>(component)),
                                         {{"_", " "}, {"rng", "generator"}});
           }));
  std::string_view label = "not compared";
  for (const std::string& skipped : coverage.skipped()) page.Row(std::exchange(label, ""), skipped);
}

void AddRuns(const v1::Report& report, Document& document) {
  if (report.runs().empty()) return;
  Grid grid = {{"run", "steps", "time", "host", "SHA-256 of the final weights"}};
  for (const v1::RunSummary& run : report.runs()) {
    std::set<std::string> weights;
    for (const auto& [model, sha256] : run.weights_sha256())
      weights.insert(run.weights_sha256().size() > 1 ? StrCat(model, ": ", sha256) : sha256);
    grid.rows.push_back(
        {{run.name()},
         {StrCat(run.steps())},
         {ShortDuration(run.seconds())},
         {run.fingerprint().machine().host()},
         weights.empty() ? Cell{"none", "quiet"} : Cell{absl::StrJoin(weights, "\n"), "code"}});
  }
  (report.has_seeds() ? document.AddFolded("Runs") : document.Add("Runs")).Add(std::move(grid));
  Grid fields = {{"field", "value"}};
  for (const auto& [name, value] : FieldsOf(report.runs(0).fingerprint()))
    fields.rows.push_back({{name}, {value, "code"}});
  if (!fields.rows.empty())
    document.AddFolded("Fingerprint of " + report.runs(0).name()).Add(std::move(fields));
}

void AddFindings(const v1::Report& report, Document& document) {
  report.has_diff() ? AddDiffSections(report, document) : AddCauseSections(report, document);
  AddPatch(report.patch(), document.Add("Patch"));
  AddObstacle(report, document.Add("What to do"));
  if (report.has_diagnosis())
    AddDiagnosis(report.diagnosis(), FirstFingerprint(report), document.Add("Diagnosis"));
  Outline& warnings = document.Add("Warnings");
  for (const std::string& warning : report.warnings()) warnings.Add(Paragraph{warning});
  AddPrinted(report, document.Add("What the runs printed"));
  if (report.has_seeds()) AddSeedSections(report, document);
  AddRestartSections(report, document);
  AddRecordSections(report, document);
  if (report.restarts().empty()) {
    Outline& page = document.Add(report.has_divergence() ? "Where the runs part" : "Over training");
    AddDivergence(report, page);
    AddMismatch(report, page);
    for (const v1::Timeline& timeline : report.timelines())
      AddTimelinePlots(timeline, report.has_divergence() ? &report.divergence() : nullptr, nullptr,
                       page);
  }
  AddTraceSections(report, document);
  AddChangeSections(report, document);
}

}  // namespace

std::vector<LogTail> ReadLogTails(const v1::Job& job, const v1::Report& report, LogReader read) {
  std::set<std::string> names(report.divergence().runs().begin(), report.divergence().runs().end());
  names.insert(report.obstacle().run());
  std::vector<LogTail> logs;
  for (int i = 0; i < job.runs_size(); ++i) {
    const v1::RunPlan& plan = job.runs(i).plan();
    if (!names.contains(plan.name()) && i >= (report.has_divergence() ? 1 : 2)) continue;
    for (const char* log : {"stdout", "stderr"})
      logs.push_back(ReadLogTail(job.id(), plan.name(), log, kTailSize, read));
  }
  return logs;
}

LogTail ReadLogTail(const std::string& job, const std::string& run, const std::string& log,
                    int64_t size, LogReader read) {
  v1::ReadLogRequest request;
  request.set_job(job);
  request.set_run(run);
  request.set_log(log);
  request.set_offset(-size);
  const std::string bytes = read(request).value_or("");
  const bool cut = std::ssize(bytes) >= size;
  // Drop a partial first line, since it could hold part of a secret.
  const size_t start = cut ? std::min(bytes.find_first_of("\r\n"), bytes.size() - 1) + 1 : 0;
  return {StrCat(run, ": ", cut ? "the end of " : "", log), PlainLog(bytes.substr(start))};
}

Document ReportDocument(const v1::Job* job, const v1::Report& report,
                        const std::vector<LogTail>& logs) {
  Document document = {.title = "Comparison",
                       .verdict = report.verdict() == v1::VERDICT_UNSPECIFIED
                                      ? ""
                                      : v1::Verdict_Name(report.verdict()),
                       .word = report.has_diff() ? VerdictWord(report) : "",
                       .headline = report.headline(),
                       .live = !report.final()};
  if (job != nullptr) {
    const v1::JobSpec& spec = job->spec();
    document.title = StrCat("Job ", job->id(), " · ", EnumWord(spec.audit()),
                            spec.name().empty() ? "" : " · ", spec.name());
    document.about = {{"command", CommandOf(spec), true},
                      {"submitted", StrCat(UtcTime(job->create_time()), " by ", job->submitter())}};
    // A diff's report has each side's command.
    if (report.has_diff()) document.about.erase(document.about.begin());
    if (!job->source().git_commit().empty())
      document.about.push_back({"commit", job->source().git_commit(), true});
    if (job->state() != v1::Job::STATE_DONE)
      document.about.push_back({"state", EnumWord(job->state())});
    if (!report.final()) AddProgress(*job, document);
  } else {
    document.about = {{"runs", absl::StrJoin(report.runs(), " and ",
                                             [](std::string* out, const v1::RunSummary& run) {
                                               *out += run.name();
                                             })}};
  }
  AddFindings(report, document);
  AddCoverage(report, document.Add("Coverage"));
  AddRuns(report, document);
  Outline& printed = document.AddFolded("Logs");
  for (const LogTail& tail : logs) printed.Code(tail.text, tail.title);
  return document;
}

}  // namespace twinrun
