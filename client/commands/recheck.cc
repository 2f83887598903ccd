#include "client/commands/recheck.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "audit/kinds/spec.h"
#include "client/commands/audits.h"
#include "client/commands/follow.h"
#include "client/commands/import_record.h"
#include "platform/text.h"

namespace twinrun {
namespace {

absl::StatusOr<std::string> FindRecord(Client& client, const CommandLine& line) {
  std::error_code ignored;
  if (!std::ranges::all_of(line.job, absl::ascii_isdigit) && fs::exists(line.job, ignored))
    return ImportRecord(client, line.job);
  if (!line.job.empty()) return line.job;
  v1::ListJobsRequest records;
  records.set_audit(v1::AUDIT_KIND_RECORD);
  ABSL_ASSIGN_OR_RETURN(const std::vector<v1::Job> newest, client.Jobs(1, records));
  if (newest.empty())
    return absl::NotFoundError(
        "there is no record yet. Make one: twinrun record -- python train.py");
  return newest[0].id();
}

}  // namespace

absl::StatusOr<v1::RecheckJobRequest> ReadRecheck(Client& client, const CommandLine& line) {
  v1::RecheckJobRequest request;
  v1::JobSpec& options = *request.mutable_options();
  ABSL_RETURN_IF_ERROR(SetFlags(line, options));
  if (!line.junit.empty()) ABSL_RETURN_IF_ERROR(PrepareJunit(line.junit));
  // The user's paths start here, which need not be where the command ran.
  for (std::string& path : *options.mutable_allow_write())
    path = ValidUtf8(RealPath(path).native());
  v1::Recheck& recheck = *request.mutable_recheck();
  recheck.set_windows(line.windows);
  recheck.set_at(line.at);
  recheck.set_seed(ValidUtf8(line.seed));
  recheck.set_no_explain(options.no_explain());
  if (!line.path.empty()) recheck.set_snapshots(ValidUtf8(RealPath(line.path).native()));
  std::error_code ignored;
  const bool is_path = fs::path(line.python).has_parent_path();
  recheck.set_python(
      ValidUtf8(is_path ? fs::absolute(line.python, ignored).native() : line.python));
  ABSL_RETURN_IF_ERROR(CompleteRecheck(recheck).status());
  ABSL_ASSIGN_OR_RETURN(*request.mutable_job(), FindRecord(client, line));
  return request;
}

absl::StatusOr<ExitCode> RunRecheck(Client& client, const CommandLine& line,
                                    const v1::RecheckJobRequest& request) {
  ABSL_ASSIGN_OR_RETURN(const v1::Job job, client.Recheck(request));
  ABSL_ASSIGN_OR_RETURN(const v1::Report report, FollowOwnJob(client, line, job.id()));
  return ExitCodeOf(report, line);
}

}  // namespace twinrun
