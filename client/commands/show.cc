#include "client/commands/show.h"

#include <cstdlib>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_split.h"
#include "absl/synchronization/notification.h"
#include "audit/history/stored_runs.h"
#include "audit/report/formats/formats.h"
#include "client/commands/follow.h"
#include "client/spec/users_file.h"
#include "client/terminal/interrupts.h"
#include "client/terminal/terminal.h"
#include "platform/program.h"

namespace twinrun {
namespace {

absl::StatusOr<const ReportFormat*> FormatOf(const CommandLine& line) {
  const std::string name = !line.format.empty() ? line.format
                           : line.json          ? "json"
                                                : fs::path(line.output).extension().string();
  if (const ReportFormat* format = FindReportFormat(name)) return format;
  return absl::InvalidArgumentError(
      "name a file that ends in .html, .md, .csv, .json or .txt, or pass --format html, markdown, "
      "csv, json or text.");
}

bool IsSaved(const CommandLine& line) { return !line.output.empty() || !line.format.empty(); }

absl::Status Save(const CommandLine& line, const std::string& text) {
  if (!line.output.empty()) return WriteUsersFile(line.output, text);
  PrintOut(text);
  return absl::OkStatus();
}

absl::StatusOr<std::string> Fetch(Client& client, const std::string& id,
                                  const ReportFormat& format) {
  ABSL_ASSIGN_OR_RETURN(const v1::Job job, client.Job(id));
  ABSL_ASSIGN_OR_RETURN(const v1::Report report, client.Report(id));
  return SavedReport(format, &job, report,
                     ReadLogTails(job, report, [&](const v1::ReadLogRequest& request) {
                       return client.ReadLog(request);
                     }));
}

bool StartBrowser(const std::string& url_or_path) {
  const auto variable = [](const char* name) {
    return std::string(absl::NullSafeStringView(std::getenv(name)));
  };
  const std::string browsers = variable("BROWSER");
  for (const std::string_view command : absl::StrSplit(browsers, ':', absl::SkipWhitespace())) {
    std::vector<std::string> words = absl::StrSplit(command, ' ', absl::SkipEmpty());
    std::erase(words, "%s");
    words.push_back(url_or_path);
    if (StartProgram({std::string(command), url_or_path}).ok() ||
        (words.size() > 2 && StartProgram(words).ok()))
      return true;
  }
  return !(variable("DISPLAY") + variable("WAYLAND_DISPLAY")).empty() &&
         StartProgram({"xdg-open", url_or_path}).ok();
}

}  // namespace

absl::Status Show(Client& client, const CommandLine& line, const std::string& job) {
  if (IsSaved(line)) {
    ABSL_ASSIGN_OR_RETURN(const ReportFormat* format, FormatOf(line));
    ABSL_ASSIGN_OR_RETURN(const std::string text, Fetch(client, job, *format));
    return Save(line, text);
  }
  ABSL_ASSIGN_OR_RETURN(const v1::Report report, client.Report(job));
  PrintReport(report, line);
  if (!report.final()) PrintWaitReason(client.Job(job).value_or(v1::Job()));
  return absl::OkStatus();
}

absl::StatusOr<ExitCode> Compare(Client& client, const CommandLine& line) {
  const absl::StatusOr<const ReportFormat*> format = FormatOf(line);
  if (IsSaved(line)) ABSL_RETURN_IF_ERROR(format.status());
  v1::CompareRunsRequest request;
  *request.mutable_first() = ParseRunName(line.runs[0]);
  *request.mutable_second() = ParseRunName(line.runs[1]);
  ABSL_ASSIGN_OR_RETURN(const v1::Report report, client.CompareRuns(request));
  if (IsSaved(line)) {
    ABSL_RETURN_IF_ERROR(Save(line, SavedReport(**format, nullptr, report, {})));
  } else {
    PrintReport(report, line);
  }
  return ExitCodeOf(report, line);
}

void ShowInBrowser(const std::string& url) {
  absl::Notification interrupted;
  const InterruptHandler on_interrupt([&](int) { interrupted.Notify(); });
  PrintOut(url + "\n");
  PrintNote(StartBrowser(url)
                ? "opening that in your browser. Ctrl-C stops serving it"
                : "open that in a browser, and stop with Ctrl-C. From another machine, forward its "
                  "port with ssh -L, or save a file with -o report.html");
  interrupted.WaitForNotification();
}

absl::Status OpenSavedReport(Client& client, const std::string& job, const fs::path& home) {
  ABSL_ASSIGN_OR_RETURN(const std::string html, Fetch(client, job, *FindReportFormat("html")));
  const fs::path file = home / "cache" / "report.html";
  ABSL_RETURN_IF_ERROR(MakeFolders(file.parent_path()));
  ABSL_RETURN_IF_ERROR(WriteFile(file, html));
  PrintOut(file.string() + "\n");
  PrintNote(StartBrowser(file) ? "opening that in your browser" : "open that in a browser");
  return absl::OkStatus();
}

}  // namespace twinrun
