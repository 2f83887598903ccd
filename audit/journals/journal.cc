#include "audit/journals/journal.h"

#include <fstream>

#include "absl/strings/str_cat.h"
#include "platform/json.h"

namespace twinrun {
namespace {

constexpr int kVersion = 1;
// This is far beyond Python's limit on recursion.
constexpr int kMaxDepth = 100'000;

void ReadFile(const std::string& path, SiteTable& table, Journal& journal) {
  std::ifstream file(path);
  std::vector<Lane*> lanes;
  std::vector<int> sites;
  bool first = true;
  for (std::string text; std::getline(file, text); first = false) {
    v1::JournalLine line;
    if (!ParseJson(text, line).ok()) return;
    if (first && line.version() != kVersion) return;
    if (line.has_site()) sites.push_back(table.Number(line.site()));
    if (line.has_lane()) {
      // Two processes may run one script, and two threads may have one name.
      std::string key = line.lane().key();
      for (int n = 2; journal.contains(key); ++n) key = absl::StrCat(line.lane().key(), " #", n);
      lanes.push_back(&journal[key]);
      lanes.back()->info = line.lane();
    }
    if (!line.has_event()) continue;
    v1::JournalEvent& event = *line.mutable_event();
    if (event.lane() < 0 || event.lane() >= std::ssize(lanes) || event.site() < 0 ||
        event.site() >= std::ssize(sites) || event.depth() < 0 || event.depth() > kMaxDepth) {
      return;
    }
    event.set_site(sites[event.site()]);
    lanes[event.lane()]->events.push_back(std::move(event));
  }
}

}  // namespace

int SiteTable::Number(const v1::JournalSite& site) {
  const auto [found, is_new] = numbers_.try_emplace(site.SerializeAsString(), sites_.size());
  if (is_new) sites_.push_back(site);
  return found->second;
}

Journal ReadJournal(const std::vector<std::string>& paths, SiteTable& sites) {
  Journal journal;
  for (const std::string& path : paths) ReadFile(path, sites, journal);
  return journal;
}

}  // namespace twinrun
