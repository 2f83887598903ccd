// Pairs the values that two runs had at one event.

#ifndef AUDIT_JOURNALS_EVENT_VALUES_H_
#define AUDIT_JOURNALS_EVENT_VALUES_H_

#include <algorithm>
#include <vector>

#include "audit/journals/pairing.h"
#include "audit/journals/taint.h"

namespace twinrun {

std::vector<ValuePair> Inputs(const EventPair& pair);
std::vector<ValuePair> Outputs(const EventPair& pair);

inline bool IsUnseeded(const v1::JournalValue& value) {
  return value.kind() == v1::JournalValue::KIND_UNSEEDED ||
         value.kind() == v1::JournalValue::KIND_SEED_LOST;
}

// Whether the value's digest, if it has one, is no proof of a difference.
inline bool IsObject(const ValuePair& value) {
  return std::ranges::any_of(value.sides, [](const v1::JournalValue* side) {
    return side != nullptr && (side->kind() == v1::JournalValue::KIND_OPAQUE ||
                               side->kind() == v1::JournalValue::KIND_LIBRARY);
  });
}

}  // namespace twinrun

#endif  // AUDIT_JOURNALS_EVENT_VALUES_H_
