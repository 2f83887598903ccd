#include "server/web/job_pages.h"

#include <algorithm>
#include <cstdint>
#include <ranges>
#include <set>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "audit/history/history.h"
#include "audit/history/stored_runs.h"
#include "audit/report/sections/findings.h"
#include "server/web/http_server.h"

namespace twinrun {
namespace {

using absl::StrCat;

constexpr int64_t kLogShown = 256 << 10;

std::string PathOf(const std::string& job) { return "/jobs/" + job; }

std::vector<Link> LinksOf(const v1::Job& job) {
  std::vector<Link> links = {{"Report", PathOf(job.id())}, {"Logs", PathOf(job.id()) + "/logs"}};
  if (IsInHistory(job, job)) links.push_back({"History", PathOf(job.id()) + "/history"});
  return links;
}

}  // namespace

absl::StatusOr<Document> JobPages::Report(const std::string& id) const {
  ABSL_ASSIGN_OR_RETURN(v1::Job job, jobs_.GetJob(id));
  job.set_wait_reason(core_.wait_reason(job));
  ABSL_ASSIGN_OR_RETURN(const v1::Report report, jobs_.GetReport(id));
  Document page = ReportDocument(&job, report, jobs_.LogTails(job, report));
  page.links = LinksOf(job);
  page.links.erase(page.links.begin());
  for (const auto& [text, extension] :
       {std::pair("Save as HTML", "html"), {"Markdown", "md"}, {"CSV", "csv"}, {"JSON", "json"}})
    page.links.push_back({text, StrCat(PathOf(job.id()), "/report.", extension)});
  return page;
}

absl::StatusOr<std::string> JobPages::Saved(const std::string& id,
                                            const ReportFormat& format) const {
  ABSL_ASSIGN_OR_RETURN(const v1::Job job, jobs_.GetJob(id));
  ABSL_ASSIGN_OR_RETURN(const v1::Report report, jobs_.GetReport(id));
  return SavedReport(format, &job, report, jobs_.LogTails(job, report));
}

absl::StatusOr<Document> JobPages::History(const std::string& id) const {
  ABSL_ASSIGN_OR_RETURN(const v1::Job job, jobs_.GetJob(id));
  v1::GetHistoryRequest request;
  request.set_job(id);
  ABSL_ASSIGN_OR_RETURN(const v1::GetHistoryResponse history, jobs_.GetHistory(request));
  Document page = {.title = "History of " + JobName(job.spec()), .links = LinksOf(job)};
  std::vector<std::pair<std::string, Grid>> stacks;
  for (const v1::HistoryEntry& entry : std::views::reverse(history.entries())) {
    auto stack = std::ranges::find(stacks, entry.stack_id(), &decltype(stacks)::value_type::first);
    if (stack == stacks.end())
      stack = stacks.emplace(
          stack, entry.stack_id(),
          Grid{{"job", "submitted", "commit", "verdict", "steps", "weights", "change"}});
    Grid& grid = stack->second;
    if (entry.job() == job.id()) grid.marked = static_cast<int>(grid.rows.size());
    const bool changed = entry.change() == v1::HistoryEntry::CHANGE_BITS;
    grid.rows.push_back(
        {{entry.job(), "", PathOf(entry.job())},
         {UtcTime(entry.create_time())},
         {entry.git_commit().substr(0, 7), "code"},
         VerdictCell(entry.verdict()),
         {StrCat(entry.steps())},
         {entry.weights_digest().substr(0, 8), "code"},
         {entry.summary(), "",
          changed ? WithQuery("/compare", {{"first", entry.since()}, {"second", entry.job()}})
                  : ""}});
  }
  for (auto& [stack, grid] : stacks) {
    ABSL_ASSIGN_OR_RETURN(const v1::Report latest,
                          core_.store.Get(&Tables::Report, grid.rows[0][0].text));
    page.Add(stack.empty() || latest.runs().empty() ? "Runs that never reached a framework"
                                                    : DescribeStack(latest.runs(0).fingerprint()))
        .Add(std::move(grid));
  }
  if (stacks.empty())
    page.Add("").Add(
        Paragraph{"No check that has ended shares this job's name, or its command and folder."});
  return page;
}

absl::StatusOr<Document> JobPages::Logs(const std::string& id, std::string name) const {
  ABSL_ASSIGN_OR_RETURN(const v1::Job job, jobs_.GetJob(id));
  if (name.empty() && !job.runs().empty()) name = job.runs(0).plan().name();
  Document page = {
      .title = StrCat("Logs of job ", job.id()), .links = LinksOf(job), .live = IsOpen(job)};
  Links runs;
  for (const v1::Run& run : job.runs())
    runs.links.push_back(
        {run.plan().name(), WithQuery(PathOf(job.id()) + "/logs", {{"run", run.plan().name()}})});
  if (!name.empty() && std::ranges::count(runs.links, name, &Link::text) == 0)
    return absl::NotFoundError(StrCat("job ", job.id(), " has no run ", name));
  if (!runs.links.empty()) page.Add("Runs").Add(std::move(runs));
  Outline& printed = page.Add(name);
  for (const char* log : {"stdout.1", "stderr.1", "stdout", "stderr"}) {
    const LogTail tail =
        ReadLogTail(id, name, log, kLogShown,
                    [&](const v1::ReadLogRequest& request) { return jobs_.ReadLog(request); });
    printed.Code(tail.text, absl::StrReplaceAll(tail.title, {{"out.1", "out, before the kill"},
                                                             {"err.1", "err, before the kill"}}));
  }
  if (printed.parts().empty()) printed.Add(Paragraph{"Nothing has been printed."});
  return page;
}

absl::StatusOr<Document> JobPages::Comparison(const std::string& first, const std::string& second,
                                              const Caller& caller) const {
  if (first.empty() || second.empty()) {
    Document page = {.title = "Compare two runs"};
    Outline& section = page.Add("");
    section.Add(
        Paragraph{"Name each as a job, such as 7, or as a job and a run, such as 7/twin-2."});
    section.Add(
        Form{"/compare",
             "get",
             {{"first", "First run", "text", first}, {"second", "Second run", "text", second}},
             "Compare"});
    return page;
  }
  v1::CompareRunsRequest request;
  *request.mutable_first() = ParseRunName(first);
  *request.mutable_second() = ParseRunName(second);
  ABSL_ASSIGN_OR_RETURN(const v1::Report report, jobs_.CompareRuns(request, caller));
  std::vector<Link> links;
  for (const std::string& id : std::set{request.first().job(), request.second().job()})
    links.push_back({"Job " + id, PathOf(id)});
  Document page = ReportDocument(nullptr, report, {});
  page.links = std::move(links);
  return page;
}

}  // namespace twinrun
