// One recheck: it repeats its windows, and finds out why the first that differs does.

#ifndef AUDIT_KINDS_RECORD_RECHECK_H_
#define AUDIT_KINDS_RECORD_RECHECK_H_

#include <map>
#include <string>

#include "audit/causes/replays.h"
#include "audit/kinds/record/window_comparison.h"
#include "audit/planning/lab.h"

namespace twinrun {

// Keep one for the whole audit. It is not thread-safe.
class Recheck {
 public:
  // `number` counts the job's rechecks from 1, and is in the names of its runs.
  Recheck(v1::Recheck request, int number);

  // Returns its report, whose record holds only this recheck's result. A recheck that `is_over`
  // starts no run, and its report is final.
  v1::Report Advance(const v1::Job& job, const Chain& chain, bool is_over,
                     const AuditContext& context, Actions& actions);

 private:
  // A window, and the run that repeats it.
  struct Attempt {
    Window window;
    v1::RunPlan plan;
    // Null until the run has ended.
    const WindowComparison* result = nullptr;
  };

  Attempt Repeat(const Window& window, const std::string& name);
  // Returns the comparison of the attempt with another just like it, or null while that runs.
  const v1::Report* RepeatAgain(const Attempt& attempt);
  // The same window from an earlier start, which shows whether the start itself is at fault.
  Window FromEarlier(const std::vector<Window>& windows, size_t index) const;
  // Settles a window whose first attempt did not match. Returns whether the window matches after
  // all, and otherwise puts what is known so far in the report.
  bool LookInto(const std::vector<Window>& windows, size_t index, const Attempt& first,
                v1::Report& report);
  void ReportMismatch(const Attempt& attempt, v1::RecheckResult::Mismatch why, v1::Report& report);
  void ReportUnrepeatable(const Attempt& attempt, const v1::Report& twins, v1::Report& report);
  void RunWindows(v1::Report& report);

  v1::Recheck request_;
  std::string prefix_;
  // These two are valid during Advance.
  v1::Job job_;
  const Chain* chain_ = nullptr;
  Lab lab_;
  Replays replays_;
  // By the run's name.
  std::map<std::string, WindowComparison> compared_;
};

}  // namespace twinrun

#endif  // AUDIT_KINDS_RECORD_RECHECK_H_
