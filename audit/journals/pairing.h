// Pairs the events of two replays.

#ifndef AUDIT_JOURNALS_PAIRING_H_
#define AUDIT_JOURNALS_PAIRING_H_

#include <array>
#include <string>
#include <vector>

#include "audit/journals/journal.h"

namespace twinrun {

struct EventPair {
  const std::string* lane;
  // One is null if only the other run has the event.
  std::array<const v1::JournalEvent*, 2> events;

  const v1::JournalEvent& either() const { return *events[events[0] == nullptr]; }
};

// Aligns, step by step, the lanes that both runs have. The pairs are in the first run's order of
// time, and point into the journals.
std::vector<EventPair> PairEvents(const Journal& first, const Journal& second);

}  // namespace twinrun

#endif  // AUDIT_JOURNALS_PAIRING_H_
