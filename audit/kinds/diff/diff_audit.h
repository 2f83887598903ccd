// Tells whether two commands differ by more than rounding, and where.
//
// The sides first run as they are. If their bits differ, precise runs compute them in float64 too,
// in rounds that grow longer. Each side must repeat by itself. Then the step or the calls at fault
// are traced.

#ifndef AUDIT_KINDS_DIFF_DIFF_AUDIT_H_
#define AUDIT_KINDS_DIFF_DIFF_AUDIT_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "audit/audit.h"
#include "audit/kinds/diff/bits.h"
#include "audit/kinds/diff/finding.h"
#include "audit/planning/lab.h"

namespace twinrun::diff {

class DiffAudit : public Audit {
 public:
  Actions Advance(const v1::Job& job, const AuditContext& context) override;

 private:
  // A run of each side. Both have ended.
  struct Round {
    Both<const v1::Run*> runs = {};
    Both<RunResults> results = {};
    std::optional<Trouble> trouble = {};

    // They got as far as the job asks.
    bool is_last = false;
  };
  struct Precise {
    Findings findings;
    Band band = Band({}, false);
    std::optional<Trouble> trouble = {};
  };

  // The methods that return a pointer, or false, do so when the audit can go no further for now.
  // The report then has any obstacle.
  void Conduct(v1::Report& report);
  v1::RunPlan Plan(int side, const std::string& name, const std::string& purpose,
                   int64_t steps) const;
  const Round* Complete(const Both<v1::RunPlan>& plans, v1::Report& report);
  const Round* RunAsTyped(v1::Report& report);
  // Whether the precise runs have themselves repeated the sides as far as their finding.
  bool ShowsRepeat(const Round& typed, const Round& precise);
  bool EachSideRepeats(const Round& typed, v1::Report& report);
  const Round* RunPrecisely(const Round& typed, const v1::Divergence& first_bits,
                            v1::Report& report);
  // For TensorFlow and JAX, this takes the place of the precise runs and of all that follows them.
  void CompareByNudging(const Round& typed, const v1::Divergence& first_bits, v1::Report& report);
  const Precise& Compare(const Round& round);
  const Round* Trace(const Round& precise, const v1::Divergence& at, const Both<CallRange>& calls,
                     v1::Report& report);
  bool Explain(const Round& precise, Finding& finding, v1::Report& report);
  void ExplainRounding(const Round& precise, const v1::Divergence& first_bits, v1::Report& report);

  Lab lab_;
  // Where the bits first differ, once that is known.
  std::optional<v1::Divergence> first_bits_;
  // These are keyed by the name of B's run.
  std::map<std::string, Round> rounds_;
  std::map<std::string, BitComparison> bits_;
  std::map<std::string, Precise> precise_;
};

}  // namespace twinrun::diff

#endif  // AUDIT_KINDS_DIFF_DIFF_AUDIT_H_
