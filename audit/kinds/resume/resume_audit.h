// The audit behind `twinrun resume`: an unbroken run against runs that are killed and restarted.

#ifndef AUDIT_KINDS_RESUME_RESUME_AUDIT_H_
#define AUDIT_KINDS_RESUME_RESUME_AUDIT_H_

#include <map>
#include <optional>
#include <string>

#include "audit/audit.h"
#include "audit/kinds/check/timing.h"
#include "audit/kinds/resume/broken_run.h"
#include "audit/planning/lab.h"
#include "audit/verdict/obstacle.h"

namespace twinrun {

class ResumeAudit : public Audit {
 public:
  Actions Advance(const v1::Job& job, const AuditContext& context) override;

 private:
  // Adds the broken runs that have ended to `broken`. Returns any trouble that stops the audit.
  std::optional<Trouble> Investigate(std::vector<const BrokenRun*>& broken);
  // Starts one broken run, and adds it to `broken` once it has ended.
  std::optional<Trouble> Break(const v1::RunPlan& plan, std::vector<const BrokenRun*>& broken);
  const v1::Run& Unbroken() const;
  void Conclude(const std::vector<const BrokenRun*>& broken, v1::Report& report);

  Lab lab_;
  TimingTrials timing_;
  std::optional<EndedRun> unbroken_;
  // The broken runs that have been compared, by name.
  std::map<std::string, BrokenRun> broken_;
};

}  // namespace twinrun

#endif  // AUDIT_KINDS_RESUME_RESUME_AUDIT_H_
