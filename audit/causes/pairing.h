// Pairs the events of two replays.

#ifndef AUDIT_CAUSES_PAIRING_H_
#define AUDIT_CAUSES_PAIRING_H_

#include <array>
#include <string>
#include <vector>

#include "audit/causes/journal.h"

namespace twinrun {

struct EventPair {
  const std::string* lane;
  // One is null if only the other run has the event.
  std::array<const v1::JournalEvent*, 2> events;

  const v1::JournalEvent& either() const { return *events[events[0] == nullptr]; }
};

// Of the lanes that both have, aligned step by step, in the order that the first run had them.
std::vector<EventPair> PairEvents(const Journal& first, const Journal& second);

}  // namespace twinrun

#endif  // AUDIT_CAUSES_PAIRING_H_
