// Follows the differences between two replays from where they arise to the divergence.
//
// Events are aligned by their sites. One whose inputs are equal and whose outputs differ is an
// origin. Any other passes its inputs' origins on to those outputs that differ. So a difference
// that dies out, as a timer's or a workspace's does, is never blamed.

#ifndef AUDIT_JOURNALS_FLOW_H_
#define AUDIT_JOURNALS_FLOW_H_

#include <vector>

#include "audit/journals/journal.h"
#include "audit/journals/origin.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

struct Flow {
  // The origins in order of appearance. The lists below hold indexes into this one.
  std::vector<Origin> origins;
  // The origins whose differences were followed to the divergence, value by value.
  std::vector<int> traced;
  // The origins whose differences may have reached it through an object that was not inspected, or
  // from a helper thread or process.
  std::vector<int> hinted;
};

// `divergence` is that of the replays' own traces, or null if they did not diverge.
Flow FollowDifferences(const Journal& first, const Journal& second, const SiteTable& sites,
                       const v1::Divergence* divergence);

}  // namespace twinrun

#endif  // AUDIT_JOURNALS_FLOW_H_
