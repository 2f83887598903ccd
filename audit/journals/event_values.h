// Pairs the values that two runs had at one event.

#ifndef AUDIT_JOURNALS_EVENT_VALUES_H_
#define AUDIT_JOURNALS_EVENT_VALUES_H_

#include <vector>

#include "audit/journals/pairing.h"
#include "audit/journals/taint.h"

namespace twinrun {

std::vector<ValuePair> Inputs(const EventPair& pair);
std::vector<ValuePair> Outputs(const EventPair& pair);

}  // namespace twinrun

#endif  // AUDIT_JOURNALS_EVENT_VALUES_H_
