// Divides a record into windows, draws some, and plans the runs that repeat them.

#ifndef AUDIT_KINDS_RECORD_WINDOWS_H_
#define AUDIT_KINDS_RECORD_WINDOWS_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "audit/kinds/record/chain.h"

namespace twinrun {

// Steps of one part, counted within it. It points into that part's log.
struct Window {
  // The index of the part.
  size_t link;
  // The state that it starts from, or null if it starts with the script.
  const v1::SavedState* state;
  // It takes one step past the next window's start. Both must give the recorded state there, which
  // shows that nothing was changed between the two.
  int64_t last_step;
  // It goes on to the script's end, and compares that too.
  bool runs_to_end;

  int64_t start() const { return state == nullptr ? 0 : state->step(); }
};

// Together they hold every kept step of the record, in order.
std::vector<Window> WindowsOf(const Chain& chain);

// Returns, in order, the indexes of the first window, the last, and others up to `wanted` in all.
// docs/records.md gives the rule, so that a reviewer can repeat the draw.
std::vector<size_t> DrawWindows(size_t count, size_t wanted, std::string_view seal,
                                std::string_view seed);

// As RecheckResult.bad_share, after `drawn` of `count` windows. It is 0 if that says nothing.
double BadShareFound(size_t count, size_t drawn);

// The caller gives the plan its name.
v1::RunPlan PlanWindow(const Chain& chain, const Window& window, const v1::Recheck& recheck,
                       const AuditContext& context);

}  // namespace twinrun

#endif  // AUDIT_KINDS_RECORD_WINDOWS_H_
