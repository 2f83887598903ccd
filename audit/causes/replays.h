// Runs twins again with a journal, until they show the divergence where it was traced.

#ifndef AUDIT_CAUSES_REPLAYS_H_
#define AUDIT_CAUSES_REPLAYS_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "audit/causes/suspects.h"
#include "audit/planning/lab.h"

namespace twinrun {

// What one or more pairs of replays showed.
struct Finding {
  std::vector<Suspect> suspects;
  // Of the last pair. Empty if no pair diverged.
  std::optional<v1::Divergence> divergence;
  // The pairs that did not diverge.
  int quiet_pairs = 0;
  v1::RunPlan plan;
  std::vector<std::string> notes;
};

// Lasts from one Advance to the next, so that journals are read once.
class Replays {
 public:
  // Of runs with the plan `base`, which gave the report `diverged`. The new runs' names start with
  // `name`. Empty if the lab gave no answer.
  std::optional<Finding> Look(Lab& lab, const std::string& name, const v1::RunPlan& base,
                              const v1::Report& diverged);

  // Runs the operator again on the same inputs, or with none every operator of the window. `base`
  // is a replay's plan. Null if the lab gave no answer.
  const std::vector<Origin>* Rerun(Lab& lab, const std::string& name, const v1::RunPlan& base,
                                   const Origin* op);

 private:
  // By the name of the first run.
  std::map<std::string, std::vector<Suspect>> suspects_;
  std::map<std::string, std::vector<Origin>> reruns_;
};

// Whether it shows only once the script has ended.
bool ShowsAtEnd(const v1::Divergence& divergence);

}  // namespace twinrun

#endif  // AUDIT_CAUSES_REPLAYS_H_
