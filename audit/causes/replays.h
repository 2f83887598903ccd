// Runs twins again with a journal, until they show the divergence where it was traced.

#ifndef AUDIT_CAUSES_REPLAYS_H_
#define AUDIT_CAUSES_REPLAYS_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "audit/causes/search_runs.h"
#include "audit/causes/suspects.h"
#include "audit/planning/lab.h"

namespace twinrun {

// What one or more pairs of replays showed.
struct Finding {
  std::vector<Suspect> suspects;
  // The divergence of the last pair that had one, if any did.
  std::optional<v1::Divergence> divergence;
  // How many pairs matched.
  int matching_pairs = 0;
  v1::RunPlan plan;
  std::vector<std::string> notes;
};

// Caches what journals showed, so keep one for the whole audit. It is not thread-safe.
class Replays {
 public:
  // Replays the runs that had the plan `base` and gave the report `diverged`. The new runs' names
  // start with `name`. Returns nothing if the lab gave no answer.
  std::optional<Finding> Look(SearchRuns& search, const std::string& name, const v1::RunPlan& base,
                              const v1::Report& diverged);

  // Runs `op` again on the same inputs, or every traced operator if `op` is null. `base` is a
  // replay's plan. Returns null if the lab gave no answer.
  const std::vector<Origin>* Rerun(Lab& lab, const std::string& name, const v1::RunPlan& base,
                                   const Origin* op);

 private:
  // Both are keyed by the name of the experiment's first run.
  std::map<std::string, std::vector<Suspect>> suspects_;
  std::map<std::string, std::vector<Origin>> reruns_;
};

// Whether the divergence shows only once the script has ended.
bool ShowsAtEnd(const v1::Divergence& divergence);

}  // namespace twinrun

#endif  // AUDIT_CAUSES_REPLAYS_H_
