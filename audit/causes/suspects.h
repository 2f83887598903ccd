// Turns a pair of replays into a list of suspects, the likeliest first.

#ifndef AUDIT_CAUSES_SUSPECTS_H_
#define AUDIT_CAUSES_SUSPECTS_H_

#include <vector>

#include "audit/journals/journal.h"
#include "audit/journals/origin.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

struct Suspect {
  enum class Strength {
    // Its difference was followed to the divergence.
    kTraced,
    // It would explain a difference that has no other reason.
    kLikely,
    // It differs between the runs, or could differ.
    kPossible,
  };
  Origin origin;
  Strength strength = Strength::kPossible;
  // The pins that could remove it, the least intrusive first. Some kinds of cause have none.
  std::vector<v1::Pin> pins;
};

// `divergence` is that of the replays' own traces, or null if they did not diverge.
std::vector<Suspect> FindSuspects(const Journal& first, const Journal& second,
                                  const SiteTable& sites, const v1::Divergence* divergence);

Suspect MakeSuspect(const Origin& origin, Suspect::Strength strength);

bool IsSamePin(const v1::Pin& a, const v1::Pin& b);

}  // namespace twinrun

#endif  // AUDIT_CAUSES_SUSPECTS_H_
