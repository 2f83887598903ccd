#include "audit/journals/event_trace.h"

#include <algorithm>
#include <string>

#include "audit/journals/event_values.h"

namespace twinrun {
namespace {

using v1::JournalSite;
using v1::TracedEvent;

constexpr size_t kEachSide = 6;
constexpr int kMostTypes = 4;

bool IsOperation(const JournalSite& site) {
  return site.kind() == JournalSite::KIND_OPERATOR || site.kind() == JournalSite::KIND_COMPILED ||
         site.kind() == JournalSite::KIND_KERNEL || site.kind() == JournalSite::KIND_DRAW ||
         site.kind() == JournalSite::KIND_SEED;
}

std::string NameOf(const JournalSite& site) {
  if (site.kind() == JournalSite::KIND_DRAW) return "a draw from a global generator";
  if (site.kind() == JournalSite::KIND_SEED) return "the seeding of a global generator";
  if (site.kind() == JournalSite::KIND_RECORD) return "the end of the step";
  return site.name().empty() ? "a statement" : site.name();
}

TracedEvent::Match MatchOf(const EventPair& pair, const std::vector<ValuePair>& values) {
  if (pair.events[0] == nullptr || pair.events[1] == nullptr) return TracedEvent::MATCH_ONE_RUN;
  if (std::ranges::any_of(values, &ValuePair::differs)) return TracedEvent::MATCH_DIFFERENT;
  const auto was_read = [](const ValuePair& value) { return !value.either().digest().empty(); };
  return std::ranges::any_of(values, was_read) ? TracedEvent::MATCH_SAME
                                               : TracedEvent::MATCH_UNSPECIFIED;
}

TracedEvent Describe(const EventPair& pair, const JournalSite& site) {
  TracedEvent event;
  event.set_name(NameOf(site));
  event.set_file(site.file());
  event.set_line(site.line());
  event.set_module(site.module());
  event.set_step(pair.either().step());
  event.set_inputs(MatchOf(pair, Inputs(pair)));
  event.set_outputs(MatchOf(pair, Outputs(pair)));
  for (const v1::JournalValue& value : pair.either().outputs()) {
    if (!value.type().empty() && event.output_types_size() < kMostTypes)
      event.add_output_types(value.type());
  }
  return event;
}

}  // namespace

std::vector<TracedEvent> TraceAround(const std::vector<EventPair>& pairs, size_t at,
                                     const SiteTable& sites) {
  std::vector<TracedEvent> events;
  const auto add = [&](size_t i) {
    const JournalSite& site = sites[pairs[i].either().site()];
    if (i == at || (IsOperation(site) && *pairs[i].lane == *pairs[at].lane))
      events.emplace_back(Describe(pairs[i], site)).set_origin(i == at);
  };
  for (size_t i = at; i > 0 && events.size() < kEachSide;) add(--i);
  std::ranges::reverse(events);
  const size_t most = events.size() + 1 + kEachSide;
  for (size_t i = at; i < pairs.size() && events.size() < most; ++i) add(i);
  return events;
}

}  // namespace twinrun
