// Tells by experiment which differences between results are only times.
//
// Two more runs get clocks on which they take equal times, unlike any real ones. A field is a time
// if it is equal in those two, and differs between them and each twin. A random value fails the
// first test, and a fault that showed in only one twin fails the second.

#ifndef AUDIT_KINDS_CHECK_TIMING_H_
#define AUDIT_KINDS_CHECK_TIMING_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "audit/planning/lab.h"
#include "audit/verdict/obstacle.h"

namespace twinrun {

// Lasts from one Advance to the next, so that results are read once.
class TimingTrials {
 public:
  struct Outcome {
    // The runs' own report, with what has turned out to be times left out.
    v1::Report report;
    // The report to search for causes from. If the runs with equal times differ, it is theirs.
    const v1::Report* to_explain = nullptr;
  };

  // `report` is final and lasts as long as the lab. The new runs' names start with `name`. While
  // they go on, the outcome has no verdict.
  Outcome Settle(Lab& lab, const v1::Report& report, const std::string& name);

  // For a resume audit: the keys of the doubts that a second unbroken run, with such a clock, has
  // too. Null while it goes on, or if it gives no answer.
  const std::set<std::string>* NotFromRestart(Lab& lab, const v1::Run& unbroken);

 private:
  // By the name of the experiment.
  std::map<std::string, std::set<std::string>> timing_;
};

// For when the experiment on that difference has given no answer.
Trouble TimingUnsettled(const Lab& lab, const std::string& difference);

}  // namespace twinrun

#endif  // AUDIT_KINDS_CHECK_TIMING_H_
