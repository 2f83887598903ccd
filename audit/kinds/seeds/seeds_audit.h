// The audit behind `twinrun seeds`: each variant with each seed, and with one seed twice.

#ifndef AUDIT_KINDS_SEEDS_SEEDS_AUDIT_H_
#define AUDIT_KINDS_SEEDS_SEEDS_AUDIT_H_

#include <map>
#include <string>
#include <vector>

#include "audit/audit.h"
#include "audit/kinds/seeds/study.h"

namespace twinrun {

class SeedsAudit : public Audit {
 public:
  Actions Advance(const v1::Job& job, const AuditContext& context) override;

 private:
  // Null unless the job has that run and it has ended.
  const Sample* SampleOf(const std::string& name);
  void Start(const v1::RunPlan& plan, Actions& actions) const;
  // Runs one of the variant's seeds again. Returns the two runs' report once they have ended.
  const v1::Report* Repeat(const v1::Variant& variant, VariantRuns& runs, Actions& actions);
  v1::Report Report(const std::vector<VariantRuns>& variants,
                    const std::vector<const v1::Report*>& repeats);

  // These three are valid only during a call of Advance.
  const v1::Job* job_ = nullptr;
  const AuditContext* context_ = nullptr;
  std::map<std::string, const v1::Run*> runs_;

  // These two are caches, by the run's name.
  std::map<std::string, Sample> samples_;
  std::map<std::string, v1::Report> repeats_;
};

}  // namespace twinrun

#endif  // AUDIT_KINDS_SEEDS_SEEDS_AUDIT_H_
