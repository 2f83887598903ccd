#include "audit/check_audit.h"

#include "audit/blame/explanation.h"

namespace twinrun {

Actions CheckAudit::Advance(const v1::Job& job, const Surroundings& surroundings) {
  Actions actions;
  lab_.Open(job, surroundings, actions);
  const v1::Report& twins = lab_.Twins();
  actions.report = twins;
  if (twins.final() && twins.verdict() == v1::DIVERGED && !job.spec().no_explain()) {
    Explain(lab_, replays_, twins, actions.report);
  }
  actions.report.set_final(!lab_.waiting());
  return actions;
}

}  // namespace twinrun
