#include "audit/journals/journal.h"

#include <fstream>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "platform/json.h"

namespace twinrun {
namespace {

constexpr int kVersion = 1;
// This is far beyond Python's limit on recursion.
constexpr int kMaxDepth = 100'000;

// Processes on GPUs get much the same addresses, so each rank's are made its own.
void SetRank(Lane& lane, int rank) {
  constexpr int kAddressBits = 48;
  lane.info.set_rank(rank);
  for (v1::JournalEvent& event : lane.events) {
    for (auto* values : {event.mutable_inputs(), event.mutable_outputs()}) {
      for (v1::JournalValue& value : *values) {
        if (value.storage() != 0)
          value.set_storage(value.storage() ^ (static_cast<uint64_t>(rank) << kAddressBits));
      }
    }
  }
}

void ReadFile(const std::string& path, SiteTable& table, Journal& journal) {
  std::ifstream file(path);
  std::vector<Lane*> lanes;
  std::optional<int> rank;
  const absl::Cleanup set_ranks = [&] {
    for (Lane* lane : lanes) SetRank(*lane, rank.value_or(lane->info.rank()));
  };
  std::vector<int> sites;
  bool first = true;
  for (std::string text; std::getline(file, text); first = false) {
    v1::JournalLine line;
    if (!ParseJson(text, line).ok()) return;
    if (first && line.version() != kVersion) return;
    if (line.has_rank()) rank = line.rank();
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
