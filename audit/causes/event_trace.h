// Lists what two replays did round one event, for the reader of a report.

#ifndef AUDIT_CAUSES_EVENT_TRACE_H_
#define AUDIT_CAUSES_EVENT_TRACE_H_

#include <vector>

#include "audit/causes/pairing.h"

namespace twinrun {

// The event `at`, and its nearest operators and draws in the same thread.
std::vector<v1::TracedEvent> TraceRound(const std::vector<EventPair>& pairs, size_t at,
                                        const SiteTable& sites);

}  // namespace twinrun

#endif  // AUDIT_CAUSES_EVENT_TRACE_H_
