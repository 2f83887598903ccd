// Finds in one replay's journal what could make runs differ, whether or not it did.

#ifndef AUDIT_CAUSES_HAZARDS_H_
#define AUDIT_CAUSES_HAZARDS_H_

#include <string>
#include <vector>

#include "audit/causes/journal.h"
#include "audit/causes/origin.h"

namespace twinrun {

// Results that are taken as they finish, generators that threads share, and all other work that
// runs side by side.
std::vector<Origin> TimingHazards(const Journal& journal, const SiteTable& sites);

// Operators that were run again on the same inputs, each with its most telling attempt.
std::vector<Origin> Reruns(const Journal& journal, const SiteTable& sites);

// The first line that seeds the global generator, or null.
const v1::JournalSite* FirstSeeding(const Journal& journal, const SiteTable& sites,
                                    const std::string& generator);

}  // namespace twinrun

#endif  // AUDIT_CAUSES_HAZARDS_H_
