// Finds in one replay's journal what could make runs differ, whether or not it did.

#ifndef AUDIT_JOURNALS_HAZARDS_H_
#define AUDIT_JOURNALS_HAZARDS_H_

#include <optional>
#include <string>
#include <vector>

#include "audit/journals/journal.h"
#include "audit/journals/origin.h"

namespace twinrun {

// Returns the sites that take results in order of completion, share a generator between threads, or
// start any other concurrent work.
std::vector<Origin> TimingHazards(const Journal& journal, const SiteTable& sites);

// Returns the last line that switches cudnn.benchmark on.
std::optional<Origin> Autotuning(const Journal& journal, const SiteTable& sites);

// Returns each operator that was run again, with the attempt that gave most distinct results.
std::vector<Origin> Reruns(const Journal& journal, const SiteTable& sites);

// The first line that seeds the global generator, or null.
const v1::JournalSite* FirstSeeding(const Journal& journal, const SiteTable& sites,
                                    const std::string& generator);

}  // namespace twinrun

#endif  // AUDIT_JOURNALS_HAZARDS_H_
