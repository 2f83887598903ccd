// Collects the origins that two replays show, each once.

#ifndef AUDIT_JOURNALS_ORIGINS_H_
#define AUDIT_JOURNALS_ORIGINS_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "audit/journals/origin.h"
#include "audit/journals/pairing.h"
#include "audit/journals/taint.h"

namespace twinrun {

// Origins are known by their indexes. The sites and pairs that it is given must outlast it.
class Origins {
 public:
  // Returns the index of the origin, and whether it is new. The caller fills a new one in.
  std::pair<int, bool> Find(v1::Cause::Kind kind, const v1::JournalSite& site,
                            const std::string& subject, const EventPair& shown_at);
  Origin& operator[](int index) { return origins_[index]; }

  // Notes that `site` seeds a generator with a value that has this taint.
  void NoteSeed(const v1::JournalSite& site, const Taint& taint);

  // These follow memory that was allocated and not written, by its address.
  void NoteAllocation(uint64_t storage, int origin) { unwritten_[storage] = origin; }
  void NoteWrite(uint64_t storage) { unwritten_.erase(storage); }
  void NoteRead(uint64_t storage);
  bool IsUnwritten(uint64_t storage) const { return unwritten_.contains(storage); }

  // Drops the allocations that turned out harmless, from `sink` too, and gives each other origin
  // its trace. `pairs` must hold the pairs that were passed to Find.
  std::vector<Origin> Finish(const std::vector<EventPair>& pairs, const SiteTable& sites,
                             Taint& sink) &&;

 private:
  std::vector<Origin> origins_;
  std::vector<const EventPair*> shown_at_;
  std::map<std::tuple<v1::Cause::Kind, const v1::JournalSite*, std::string>, int> known_;
  std::map<uint64_t, int> unwritten_;
  std::set<int> read_unwritten_;
  std::set<const v1::JournalSite*> seeders_;
};

}  // namespace twinrun

#endif  // AUDIT_JOURNALS_ORIGINS_H_
