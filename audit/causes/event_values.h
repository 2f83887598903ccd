// Pairs the values that two runs had at one event.

#ifndef AUDIT_CAUSES_EVENT_VALUES_H_
#define AUDIT_CAUSES_EVENT_VALUES_H_

#include <vector>

#include "audit/causes/pairing.h"
#include "audit/causes/taint.h"

namespace twinrun {

std::vector<ValuePair> Inputs(const EventPair& pair);
std::vector<ValuePair> Outputs(const EventPair& pair);

}  // namespace twinrun

#endif  // AUDIT_CAUSES_EVENT_VALUES_H_
