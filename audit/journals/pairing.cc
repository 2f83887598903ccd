#include "audit/journals/pairing.h"

#include <algorithm>
#include <map>

#include "audit/journals/alignment.h"

namespace twinrun {
namespace {

struct StepEvents {
  std::array<std::vector<const v1::JournalEvent*>, 2> events;
  std::array<std::vector<int>, 2> sites;
};

std::map<int64_t, StepEvents> BySteps(const std::array<const Lane*, 2>& lanes) {
  std::map<int64_t, StepEvents> steps;
  for (const int side : {0, 1}) {
    int64_t step = 0;
    for (const v1::JournalEvent& event : lanes[side]->events) {
      // A record's event carries the number of a step that has ended, so never go back.
      step = std::max(step, event.step());
      steps[step].events[side].push_back(&event);
      steps[step].sites[side].push_back(event.site());
    }
  }
  return steps;
}

}  // namespace

std::vector<EventPair> PairEvents(const Journal& first, const Journal& second) {
  std::vector<std::pair<int64_t, EventPair>> timed;
  for (const auto& [key, lane] : first) {
    const auto other = second.find(key);
    if (other == second.end() || lane.events.empty()) continue;
    int64_t time = lane.events[0].time_ns();
    for (const auto& [number, step] : BySteps({&lane, &other->second})) {
      for (const Aligned& indexes : Align(step.sites[0], step.sites[1])) {
        EventPair pair = {.lane = &key, .events = {}};
        for (const int side : {0, 1}) {
          if (indexes[side] >= 0) pair.events[side] = step.events[side][indexes[side]];
        }
        if (pair.events[0] != nullptr) time = std::max(time, pair.events[0]->time_ns());
        timed.emplace_back(time, pair);
      }
    }
  }
  std::ranges::stable_sort(timed, {}, &std::pair<int64_t, EventPair>::first);
  std::vector<EventPair> pairs;
  pairs.reserve(timed.size());
  for (const auto& [time, pair] : timed) pairs.push_back(pair);
  return pairs;
}

}  // namespace twinrun
