// Reads the journals of a replay, which journal.proto describes.

#ifndef AUDIT_JOURNALS_JOURNAL_H_
#define AUDIT_JOURNALS_JOURNAL_H_

#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "twinrun/v1/journal.pb.h"

namespace twinrun {

inline constexpr std::string_view kJournalSuffix = ".journal";

// Gives equal sites equal numbers, in any process of any run.
class SiteTable {
 public:
  int Number(const v1::JournalSite& site);
  const v1::JournalSite& operator[](int number) const { return sites_[number]; }

 private:
  std::deque<v1::JournalSite> sites_;
  absl::flat_hash_map<std::string, int> numbers_;
};

struct Lane {
  v1::JournalLane info;
  // Each event's site is a number in the SiteTable.
  std::vector<v1::JournalEvent> events;
};

// A run's lanes (threads), by key. A file that is cut short or damaged is read up to that point.
using Journal = std::map<std::string, Lane>;

Journal ReadJournal(const std::vector<std::string>& paths, SiteTable& sites);

}  // namespace twinrun

#endif  // AUDIT_JOURNALS_JOURNAL_H_
