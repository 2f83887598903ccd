// Follows the differences between two replays from where they arise to the divergence.
//
// Events are aligned by their sites. One whose inputs are equal and whose outputs differ is an
// origin. Any other passes its inputs' origins on to those outputs that differ. So a difference
// that dies out, as a timer's or a workspace's does, is never blamed.

#ifndef AUDIT_CAUSES_FLOW_H_
#define AUDIT_CAUSES_FLOW_H_

#include <vector>

#include "audit/causes/journal.h"
#include "audit/causes/origin.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

struct Flow {
  // In the order that they showed. The lists below hold places in this one.
  std::vector<Origin> origins;
  // Their differences were followed to the divergence, value by value.
  std::vector<int> traced;
  // Theirs went into an object that was not looked into, or left a helper thread or process, on
  // the way to it.
  std::vector<int> hinted;
};

// `divergence` is that of the replays' own traces, or null if they did not diverge.
Flow FollowDifferences(const Journal& first, const Journal& second, const SiteTable& sites,
                       const v1::Divergence* divergence);

}  // namespace twinrun

#endif  // AUDIT_CAUSES_FLOW_H_
