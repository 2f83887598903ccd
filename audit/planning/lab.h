// Lets an audit that takes many experiments be written as straight-line code.
//
// The audit starts from its top at each Advance, and asks for its experiments in order. Those that
// have ended answer at once. The first that has not is started, and it and all later ones answer
// with null, so the audit falls through to its end with what it knows so far.

#ifndef AUDIT_PLANNING_LAB_H_
#define AUDIT_PLANNING_LAB_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "audit/audit.h"
#include "audit/verdict/repeat_audit.h"

namespace twinrun {

class Lab {
 public:
  // At the start of each Advance. The arguments must last until its end.
  void Open(const v1::Job& job, const AuditContext& context, Actions& actions);

  // Compares the job's twins. Unlike the others, this report is there before it is final.
  const v1::Report& Twins();
  // The same. If the profile makes torch refuse an operator, twins that may run it take their
  // place.
  const v1::Report& TwinsWithEveryOperator();

  // Compares each run with the first. A plan whose name is known stands for that run. Null while
  // they go on, and for good if the job was cut off or they would pass the limit.
  const v1::Report* Compare(const std::vector<v1::RunPlan>& plans, bool across_stacks = false);
  // For runs that have been compared: their report with these doubts taken for times.
  const v1::Report& CompareAgain(const std::vector<v1::RunPlan>& plans,
                                 const std::set<std::string>& timing);
  // Only runs them, in this order. False where Compare gives null.
  bool Complete(const std::vector<v1::RunPlan>& plans);

  // From here on in this Advance, at most so many more runs are asked for.
  void Limit(int runs) { limit_ = asked() + runs; }
  void Unlimit() { limit_.reset(); }
  // The distinct runs that this Advance has asked for and been granted.
  int asked() const { return static_cast<int>(asked_.size()); }
  bool waiting() const { return waiting_; }
  bool over_limit() const { return over_limit_; }
  // The job was cancelled, or a run of it was lost.
  bool halted() const { return halted_; }

  const v1::Job& job() const { return *job_; }
  const AuditContext& context() const { return *context_; }
  // Null if the job has no such run.
  const v1::Run* Find(const std::string& name) const;
  // Whether the job has that run, and the profile made torch refuse one of its operators.
  bool WasRefused(const std::string& name) const;
  // Of a run that has ended.
  const v1::RunSummary& Summary(const std::string& name);
  void Cancel(const std::string& name) { actions_->cancel.push_back(name); }

 private:
  struct Experiment {
    RepeatAudit audit;
    v1::Report report = {};
  };

  // Whether the job has all these runs. It starts those that it lacks, if it may.
  bool Ask(const std::vector<v1::RunPlan>& plans);
  const v1::Report& AdvanceTwins(const std::vector<v1::RunPlan>& plans);
  const v1::Report& Advance(const std::vector<v1::RunPlan>& plans,
                            const RepeatAudit::Options& options);

  const v1::Job* job_ = nullptr;
  const AuditContext* context_ = nullptr;
  Actions* actions_ = nullptr;
  std::set<std::string> asked_;
  std::optional<int> limit_;
  bool waiting_ = false;
  bool over_limit_ = false;
  bool halted_ = false;
  // By the names of the runs.
  std::map<std::string, Experiment> experiments_;
  std::map<std::string, v1::RunSummary> summaries_;
};

// A plan like that of a run which has ended, for an experiment: it stops after the steps that the
// run took in about `seconds`, but not before `least_steps`, and is ended if it hangs.
v1::RunPlan PlanLike(const v1::Job& job, const v1::Run& run, double seconds, int64_t least_steps);

}  // namespace twinrun

#endif  // AUDIT_PLANNING_LAB_H_
