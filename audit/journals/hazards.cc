#include "audit/journals/hazards.h"

#include <algorithm>
#include <map>
#include <set>

namespace twinrun {
namespace {

using v1::Cause;
using v1::JournalSite;
using v1::JournalValue;

// The draws from one generator of one process.
struct Draws {
  std::set<const Lane*> lanes;
  // A weighted count of the draws in side threads, by site.
  std::map<int, int> counts;
  std::string name;
};

// Blames the site with the most draws: a line also seems to draw when another thread draws
// meanwhile, but only the real one always does. An operator's draw is certain, so it weighs more.
void AddSharedGenerators(const Journal& journal, const SiteTable& sites,
                         std::vector<Origin>& found) {
  std::map<std::pair<std::string, uint64_t>, Draws> generators;
  for (const auto& [key, lane] : journal) {
    const bool side = lane.info.side_thread();
    for (const v1::JournalEvent& event : lane.events) {
      const JournalSite::Kind kind = sites[event.site()].kind();
      for (const JournalValue& value : event.outputs()) {
        const bool is_generator = value.kind() >= JournalValue::KIND_GENERATOR &&
                                  value.kind() <= JournalValue::KIND_SEED_LOST;
        if (!is_generator || value.whole()) continue;
        Draws& draws = generators[{side ? lane.info.parent() : key, value.storage()}];
        draws.lanes.insert(&lane);
        draws.name = value.name();
        if (side) draws.counts[event.site()] += kind == JournalSite::KIND_OPERATOR ? 1000 : 1;
      }
    }
  }
  for (const auto& [key, draws] : generators) {
    if (draws.lanes.size() < 2 || draws.counts.empty()) continue;
    const int site = std::ranges::max_element(draws.counts, {}, [](const auto& count) {
                       return count.second;
                     })->first;
    found.push_back(
        {.kind = Cause::KIND_SHARED_GENERATOR, .site = sites[site], .subject = draws.name});
  }
}

void AddCalls(const Journal& journal, const SiteTable& sites, Cause::Kind kind,
              std::vector<Origin>& found) {
  std::set<int> seen;
  for (const auto& [key, lane] : journal) {
    for (const v1::JournalEvent& event : lane.events) {
      if (sites[event.site()].source() != kind || !seen.insert(event.site()).second) continue;
      found.push_back(
          {.kind = kind, .site = sites[event.site()], .event = event, .rank = lane.info.rank()});
    }
  }
}

}  // namespace

std::vector<Origin> TimingHazards(const Journal& journal, const SiteTable& sites) {
  std::vector<Origin> found;
  for (const Cause::Kind kind : {Cause::KIND_COMPLETION_ORDER, Cause::KIND_PARALLEL_DATA,
                                 Cause::KIND_SHARED_BUFFER, Cause::KIND_UNAWAITED_COLLECTIVE})
    AddCalls(journal, sites, kind, found);
  AddSharedGenerators(journal, sites, found);
  AddCalls(journal, sites, Cause::KIND_CONCURRENCY, found);
  return found;
}

std::optional<Origin> Autotuning(const Journal& journal, const SiteTable& sites) {
  std::vector<Origin> found;
  AddCalls(journal, sites, Cause::KIND_AUTOTUNING, found);
  return found.empty() ? std::nullopt : std::optional(found.back());
}

std::vector<Origin> Reruns(const Journal& journal, const SiteTable& sites) {
  std::vector<Origin> found;
  std::map<int, size_t> index_of_site;
  for (const auto& [key, lane] : journal) {
    for (const v1::JournalEvent& event : lane.events) {
      if (!event.has_rerun()) continue;
      const auto [entry, is_new] = index_of_site.try_emplace(event.site(), found.size());
      if (is_new)
        found.push_back({.kind = KindAt(sites[event.site()], Cause::KIND_OPERATOR),
                         .site = sites[event.site()]});
      v1::JournalEvent& best = found[entry->second].event;
      if (event.rerun().distinct_results() > best.rerun().distinct_results()) best = event;
    }
  }
  return found;
}

const v1::JournalSite* FirstSeeding(const Journal& journal, const SiteTable& sites,
                                    const std::string& generator) {
  for (const auto& [key, lane] : journal) {
    // torch seeds a loader's workers, which does not show that the script seeds the generator.
    if (!lane.info.parent().empty()) continue;
    for (const v1::JournalEvent& event : lane.events) {
      const JournalSite& site = sites[event.site()];
      if (site.kind() == JournalSite::KIND_SEED && site.name() == generator) return &site;
    }
  }
  return nullptr;
}

}  // namespace twinrun
