// Pairs the values that two runs had at one event.

#ifndef AUDIT_BLAME_EVENT_VALUES_H_
#define AUDIT_BLAME_EVENT_VALUES_H_

#include <vector>

#include "audit/blame/pairing.h"
#include "audit/blame/taint.h"

namespace twinrun {

std::vector<ValuePair> Inputs(const EventPair& pair);
std::vector<ValuePair> Outputs(const EventPair& pair);

}  // namespace twinrun

#endif  // AUDIT_BLAME_EVENT_VALUES_H_
