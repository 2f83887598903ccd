#include "server/web/list_pages.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "audit/job/gpus.h"
#include "audit/report/sections/findings.h"
#include "platform/enum_word.h"
#include "platform/text.h"
#include "server/reports/job_reader.h"

namespace twinrun {
namespace {

using absl::StrCat;

constexpr int kJobsOnPage = 50;
constexpr size_t kFindingShown = 72;
constexpr int kRunsLookedAt = 20;

// Adds a menu of an enum's values to the form, and returns the value that the request has chosen.
template <typename Enum>
Enum AddMenu(const std::string& name, const std::string& label, const HttpRequest& request,
             Form& form) {
  Field& field = form.fields.emplace_back(name, label, "select",
                                          absl::AsciiStrToLower(request.Parameter(name)));
  const google::protobuf::EnumDescriptor& values = *google::protobuf::GetEnumDescriptor<Enum>();
  int chosen = 0;
  for (int i = 1; i < values.value_count(); ++i) {
    if (field.options.emplace_back(EnumWord(*values.value(i))) == field.value)
      chosen = values.value(i)->number();
  }
  return static_cast<Enum>(chosen);
}

std::vector<Cell> JobRow(const Core& core, const v1::Job& job) {
  const std::string path = "/jobs/" + job.id();
  const std::string reason = core.wait_reason(job);
  const std::string_view finding =
      absl::StripPrefix(absl::StripPrefix(job.headline(), v1::Verdict_Name(job.verdict())), ":");
  return {{job.id(), "", path},
          {JobName(job.spec()), "", path},
          {EnumWord(job.spec().audit())},
          {EnumWord(job.state())},
          VerdictCell(job.verdict()),
          {reason.empty() ? Clipped(std::string(absl::StripAsciiWhitespace(finding)), kFindingShown)
                          : "waits: " + reason},
          {UtcTime(job.create_time()), "quiet"},
          {job.submitter(), "quiet"}};
}

}  // namespace

absl::StatusOr<Document> JobsPage(const Core& core, const HttpRequest& request) {
  v1::ListJobsRequest wanted;
  wanted.set_page_size(kJobsOnPage);
  wanted.set_page_token(ValidUtf8(request.Parameter("before")));
  wanted.set_search(ValidUtf8(request.Parameter("search")));
  Form form = {"/", "get", {{"search", "Search", "search", wanted.search()}}, "Filter"};
  wanted.set_audit(AddMenu<v1::AuditKind>("audit", "Audit", request, form));
  wanted.set_state(AddMenu<v1::Job::State>("state", "State", request, form));
  wanted.set_verdict(AddMenu<v1::Verdict>("verdict", "Verdict", request, form));
  std::map<std::string, std::string> query;
  for (const Field& field : form.fields) query[field.name] = field.value;
  const std::string newest = WithQuery("/", query);
  ABSL_ASSIGN_OR_RETURN(const v1::ListJobsResponse found,
                        JobReader(core.store, core.files).ListJobs(wanted));

  // A search may read every job, so a filtered page refreshes only while it shows an open job.
  Document page = {.title = "Jobs",
                   .live = newest == "/" || std::ranges::any_of(found.jobs(), IsOpen)};
  page.Add("").Add(std::move(form));
  Outline& list = page.Add("");
  Grid grid = {{"job", "name", "audit", "state", "verdict", "finding", "submitted", "by"}};
  for (const v1::Job& job : found.jobs()) grid.rows.push_back(JobRow(core, job));
  if (grid.rows.empty()) {
    list.Add(Paragraph{newest == "/"
                           ? "There are no jobs here. Start one: twinrun check -- python train.py"
                           : "No job matches."});
  } else {
    list.Add(std::move(grid));
  }
  Links paging;
  if (!wanted.page_token().empty()) paging.links.push_back({"Newest", newest});
  query["before"] = found.next_page_token();
  if (!found.next_page_token().empty()) paging.links.push_back({"Older", WithQuery("/", query)});
  if (!paging.links.empty()) list.Add(std::move(paging));
  return page;
}

absl::StatusOr<Document> WorkersPage(const Core& core) {
  Document page = {.title = "Workers", .live = true};
  const std::vector<Scheduler::Worker> workers = core.scheduler.Workers();
  if (workers.empty())
    page.Add("").Add(
        Paragraph{"No worker is connected. Start one: twinrun worker --server ADDRESS"});
  ABSL_ASSIGN_OR_RETURN(const auto suspects, core.store.Get(&Tables::Suspects));
  if (!suspects.empty()) {
    Grid grid = {{"device", "why"}};
    for (const v1::SuspectDevice& suspect : suspects)
      grid.rows.push_back({{suspect.device(), "diverged"}, {suspect.evidence()}});
    Outline& section = page.Add("Suspect devices");
    section.Add(std::move(grid));
    section.Add(
        Paragraph{"Once one is mended or cleared of blame: twinrun workers --clear DEVICE"});
  }
  // Twins go only to machines of one kind, so that is how they are grouped.
  std::map<std::string, std::vector<const Scheduler::Worker*>> kinds;
  for (const Scheduler::Worker& worker : workers)
    kinds[worker.request.machine().id()].push_back(&worker);
  for (const auto& [id, alike] : kinds) {
    const v1::Machine& machine = alike[0]->request.machine();
    Outline& section = page.Add(StrCat("Machine ", id.substr(0, 6)));
    section.Row("CPU", StrCat(machine.cpu_model(), ", ", machine.instruction_set(), ", ",
                              Counted(machine.cores(), "core")));
    section.Row("GPUs",
                StrCat(DescribeGpus(machine), machine.gpu_driver().empty() ? "" : ", driver ",
                       machine.gpu_driver()));
    section.Row("GPU problem", machine.gpu_problem());
    Grid grid = {{"worker", "host", "busy", "stacks of its latest runs"}};
    for (const Scheduler::Worker* worker : alike) {
      ABSL_ASSIGN_OR_RETURN(
          const auto runs,
          core.store.Get(&Tables::EndedRuns, worker->request.worker(), kRunsLookedAt));
      std::map<std::string, std::string> stacks;
      for (const v1::Run& run : runs)
        stacks.try_emplace(run.outcome().fingerprint().stack_id(),
                           DescribeStack(run.outcome().fingerprint()));
      stacks.erase("");
      grid.rows.push_back({{worker->request.worker()},
                           {worker->request.machine().host()},
                           {StrCat(worker->load.runs, " of ", worker->request.slots())},
                           stacks.empty() ? Cell{"none yet", "quiet"}
                                          : Cell{absl::StrJoin(std::views::values(stacks), "; ")}});
    }
    section.Add(std::move(grid));
  }
  return page;
}

}  // namespace twinrun
