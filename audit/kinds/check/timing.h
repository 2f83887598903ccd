// Tells by experiment which differences between results are only times.
//
// Two more runs get artificial clocks, on which they take equal times, unlike any real ones. A
// field is a time if it is equal in those two, and differs between them and each twin. A random
// value fails the first test, and a fault that showed in only one twin fails the second.

#ifndef AUDIT_KINDS_CHECK_TIMING_H_
#define AUDIT_KINDS_CHECK_TIMING_H_

#include <map>
#include <set>
#include <string>

#include "audit/planning/lab.h"
#include "audit/verdict/obstacle.h"

namespace twinrun {

// Keep one from each Advance to the next, so that the results are read only once.
class TimingTrials {
 public:
  struct Outcome {
    // The runs' report, without the differences that turned out to be times.
    v1::Report report;
    // The report to search for causes from. If the runs with equal times differ, it is theirs.
    const v1::Report* to_explain = nullptr;
  };

  // `report` must be final and last as long as the lab. The new runs' names start with `name`.
  // Until they end, the outcome has no verdict.
  Outcome Settle(Lab& lab, const v1::Report& report, const std::string& name);

  // Repeats a resume audit's unbroken run on such a clock. Returns the keys of the Doubts between
  // the two, which no restart caused. Returns null until the run ends, or if it gives no answer.
  const std::set<std::string>* NotFromRestart(Lab& lab, const v1::Run& unbroken);

 private:
  // The keys of the differences that are times, by the name of the experiment.
  std::map<std::string, std::set<std::string>> timing_;
};

// Returns the obstacle to report if the experiment on `difference` gave no answer.
Trouble TimingUnsettled(const Lab& lab, const std::string& difference);

}  // namespace twinrun

#endif  // AUDIT_KINDS_CHECK_TIMING_H_
