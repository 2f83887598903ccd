#include "audit/kinds/record/launch.h"

#include "absl/strings/str_cat.h"
#include "platform/text.h"

namespace twinrun {

Actions LaunchAudit::Advance(const v1::Job& job, const AuditContext&) {
  Actions actions;
  actions.start.emplace_back().set_name("launch");
  actions.report.set_job(job.id());
  const v1::Run& run = job.runs().empty() ? v1::Run::default_instance() : job.runs(0);
  const v1::RunOutcome& outcome = run.outcome();
  actions.report.set_final(run.state() == v1::Run::STATE_ENDED);
  const std::string how =
      !actions.report.final()                          ? "is under way"
      : outcome.end() == v1::RunOutcome::END_CANCELLED ? "was cancelled"
      : outcome.end() != v1::RunOutcome::END_EXITED    ? "failed: " + outcome.error()
      : outcome.signal() != 0 ? absl::StrCat("was killed by signal ", outcome.signal())
                              : absl::StrCat("ended with exit code ", outcome.exit_code());
  actions.report.set_headline(
      absl::StrCat("a recorded command on ", Counted(job.spec().nodes(), "node"), " ", how));
  return actions;
}

}  // namespace twinrun
