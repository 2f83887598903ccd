// Lists what two replays did before and after one event, for the reader of a report.

#ifndef AUDIT_JOURNALS_EVENT_TRACE_H_
#define AUDIT_JOURNALS_EVENT_TRACE_H_

#include <vector>

#include "audit/journals/pairing.h"

namespace twinrun {

// Returns the event at index `at`, and the nearest operators and draws of the same thread.
std::vector<v1::TracedEvent> TraceAround(const std::vector<EventPair>& pairs, size_t at,
                                         const SiteTable& sites);

}  // namespace twinrun

#endif  // AUDIT_JOURNALS_EVENT_TRACE_H_
