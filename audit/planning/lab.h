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

// Keep one for the whole audit: it owns the reports that it returns. It is not thread-safe.
class Lab {
 public:
  // Call this at the start of each Advance. The arguments must last until that ends.
  void Open(const v1::Job& job, const AuditContext& context, Actions& actions);

  // Compares the job's twins. Unlike Compare, it returns the report even before that is final.
  const v1::Report& Twins();
  // Like Twins, but if the profile makes torch refuse an operator, uses twins that may run it.
  const v1::Report& TwinsWithEveryOperator();

  // Like Twins, for further twins with these plans. Returns null where Compare does.
  const v1::Report* OtherTwins(const std::vector<v1::RunPlan>& plans);

  // Compares each run with the first. A plan whose name the job already has refers to that run.
  // Returns null while the runs go on, and always if the job was cut off or they exceed the limit.
  const v1::Report* Compare(const std::vector<v1::RunPlan>& plans, bool across_stacks = false);
  // Reports again on runs that were compared, treating the doubts with keys in `timing` as times.
  const v1::Report& CompareAgain(const std::vector<v1::RunPlan>& plans,
                                 const std::set<std::string>& timing);
  // Runs the plans in this order without comparing them. Returns false where Compare returns null.
  bool Complete(const std::vector<v1::RunPlan>& plans);

  // Allows at most `runs` more runs in the rest of this Advance.
  void Limit(int runs) { limit_ = asked() + runs; }
  void AllowMore(int runs) {
    if (limit_) *limit_ += runs;
  }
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
  // The run must have ended.
  const v1::RunSummary& Summary(const std::string& name);
  void Cancel(const std::string& name) { actions_->cancel.push_back(name); }

 private:
  struct Experiment {
    RepeatAudit audit;
    v1::Report report = {};
  };

  // Whether the job has all these runs. It starts those that it lacks, if it may.
  bool Ask(const std::vector<v1::RunPlan>& plans);
  // Returns a job that has only these runs.
  v1::Job Part(const std::vector<v1::RunPlan>& plans) const;
  bool WasCutOff(const v1::Report& report) const;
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
  // All three are keyed by the names of their runs.
  std::map<std::string, Experiment> experiments_;
  // The reports of twins that have no verdict yet.
  std::map<std::string, v1::Report> so_far_;
  std::map<std::string, v1::RunSummary> summaries_;
};

// Copies the plan of a run that has ended, for an experiment. The copy stops after the steps that
// the run took in about `seconds`, but not before `least_steps`, and times out if it hangs.
v1::RunPlan PlanLike(const v1::Job& job, const v1::Run& run, double seconds, int64_t least_steps);

}  // namespace twinrun

#endif  // AUDIT_PLANNING_LAB_H_
