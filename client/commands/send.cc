#include "client/commands/send.h"

#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/commands/python_script.h"
#include "client/commands/queries.h"
#include "client/terminal/terminal.h"
#include "platform/json.h"

namespace twinrun {

absl::StatusOr<ExitCode> SendToTracker(Client& client, const CommandLine& line,
                                       const fs::path& installation, const fs::path& home) {
  ABSL_ASSIGN_OR_RETURN(const std::string id, JobOrNewest(client, line));
  ABSL_ASSIGN_OR_RETURN(const v1::Job job, client.Job(id));
  ABSL_ASSIGN_OR_RETURN(const v1::Report report, client.Report(id));
  if (!HasEnded(job)) {
    return absl::FailedPreconditionError(
        absl::StrCat("job ", id, " has not ended. Wait for it: twinrun watch ", id));
  }
  if (report.runs().empty()) {
    return absl::FailedPreconditionError(absl::StrCat("job ", id, " has no run to send."));
  }
  ABSL_ASSIGN_OR_RETURN(const TemporaryFolder folder, TemporaryFolder::Short());
  ABSL_RETURN_IF_ERROR(WriteFile(folder.path() / "job.json", ToJson(job)));
  ABSL_RETURN_IF_ERROR(WriteFile(folder.path() / "report.json", ToJson(report)));
  for (int run = 0; run < report.runs_size(); ++run) {
    v1::ReadScalarsRequest request;
    request.mutable_run()->set_job(id);
    request.mutable_run()->set_run(report.runs(run).name());
    do {
      ABSL_ASSIGN_OR_RETURN(const v1::ReadScalarsResponse page, client.ReadScalars(request));
      const std::string name = absl::StrFormat("scalars-%d-%020d.json", run, request.first_step());
      ABSL_RETURN_IF_ERROR(WriteFile(folder.path() / name, ToJson(page)));
      request.set_first_step(page.next_step());
    } while (request.first_step() != 0);
  }
  ABSL_ASSIGN_OR_RETURN(
      const ExitCode code,
      RunPythonScript(line, installation, "trackers/send.py",
                      {folder.path(), line.tracker, line.tracker_destination, line.project, home},
                      "Pass --python with one that has the tracker's package."));
  return code == kExitSuccess ? code : kExitTrouble;
}

}  // namespace twinrun
