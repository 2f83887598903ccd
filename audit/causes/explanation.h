// Finds the causes of a divergence, and proves them.
//
// It replays the twins, pins what the replay points to, and replays again wherever the pinned runs
// still part. Once they match, or no suspect is left, it takes the pins out again one by one. Those
// that the result depends on are the confirmed causes.

#ifndef AUDIT_CAUSES_EXPLANATION_H_
#define AUDIT_CAUSES_EXPLANATION_H_

#include "audit/causes/replays.h"
#include "audit/causes/search_runs.h"

namespace twinrun {

// Adds the causes known so far, and an explanation, to `report`. Returns the pins that the
// confirmed causes needed.
std::vector<v1::Pin> Explain(SearchRuns& search, Replays& replays, v1::Report& report);

}  // namespace twinrun

#endif  // AUDIT_CAUSES_EXPLANATION_H_
