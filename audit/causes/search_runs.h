// Starts the runs of one search for causes: near the divergence, if a snapshot lets them.
//
// Such a shortcut counts only where it can be checked. Its runs must match the twins from the
// snapshot on, and a replay must show the divergence again. Once that fails, those runs and all
// later ones are made from the first step.

#ifndef AUDIT_CAUSES_SEARCH_RUNS_H_
#define AUDIT_CAUSES_SEARCH_RUNS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "audit/planning/lab.h"

namespace twinrun {

// It must not outlast the Audit::Advance that made it.
class SearchRuns {
 public:
  // `twins` must be final and DIVERGED. The names of all new runs start with `prefix`.
  SearchRuns(Lab& lab, const v1::Report& twins, std::string prefix = "");

  // As Lab::Compare. It changes `plans` to those of the runs that gave the answer.
  const v1::Report* Compare(std::vector<v1::RunPlan>& plans);
  // As Compare, for replays that are meant to show `divergence`.
  const v1::Report* CompareReplays(std::vector<v1::RunPlan>& plans,
                                   const v1::Divergence& divergence);

  Lab& lab() const { return lab_; }
  const v1::Report& twins() const { return twins_; }
  const std::string& prefix() const { return prefix_; }
  // Says how the shortcut went. It is empty if none was tried.
  const std::string& note() const { return note_; }

 private:
  const v1::Report* Run(std::vector<v1::RunPlan>& plans, const v1::Divergence* expected);
  // Lets the first run hand the values of its pins to the others, where it has any.
  const v1::Report* InOrder(std::vector<v1::RunPlan>& plans);
  // Returns why the runs from a snapshot do not count, or nothing if they do.
  std::string Check(const std::vector<v1::RunPlan>& plans, const v1::Report& report,
                    const v1::Divergence* expected);

  Lab& lab_;
  const v1::Report& twins_;
  std::string prefix_;
  // The twin whose worker has the snapshots. Null once no shortcut is to be tried.
  const v1::Run* keeper_ = nullptr;
  std::string note_;
};

}  // namespace twinrun

#endif  // AUDIT_CAUSES_SEARCH_RUNS_H_
