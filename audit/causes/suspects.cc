#include "audit/causes/suspects.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "audit/causes/catalogue.h"
#include "audit/journals/flow.h"
#include "audit/journals/hazards.h"

namespace twinrun {
namespace {

using v1::Cause;
using v1::Pin;
using enum Suspect::Strength;

std::string FileAndLineOf(const Origin& origin) {
  return absl::StrCat(origin.site.file(), ":", origin.site.line());
}

bool IsUnexplained(const Origin& origin) {
  return origin.kind == Cause::KIND_VALUE || origin.kind == Cause::KIND_OUTSIDE_CHANGE ||
         origin.kind == Cause::KIND_LIBRARY;
}

bool MayBeTuned(const Origin& origin) {
  return (origin.kind == Cause::KIND_OPERATOR &&
          absl::StrContains(origin.site.name(), "convolution")) ||
         (origin.kind == Cause::KIND_COMPILED_REGION && origin.site.on_gpu());
}

// Puts hazards with a specific mechanism first, then events up to `root`, then the rest. Within
// each group, the latest comes first.
void SortByNearness(std::vector<Origin>& origins, const std::optional<Origin>& root) {
  std::ranges::stable_sort(origins, {}, [&](const Origin& origin) {
    const int64_t time = origin.event.time_ns();
    const bool named =
        origin.kind == Cause::KIND_COMPLETION_ORDER ||
        origin.kind == Cause::KIND_SHARED_GENERATOR || origin.kind == Cause::KIND_PARALLEL_DATA ||
        origin.kind == Cause::KIND_SHARED_BUFFER || origin.kind == Cause::KIND_UNAWAITED_COLLECTIVE;
    return std::tuple(!named, root && time > root->event.time_ns(), -time);
  });
}

class SuspectList {
 public:
  // One pin takes away all the suspects that share it, so only one of them is kept: the first, or
  // the reading of a clock that is nearest to the divergence.
  void Add(const Origin& origin, Suspect::Strength strength) {
    if (origin.kind == Cause::KIND_UNSPECIFIED) return;
    Suspect suspect = MakeSuspect(origin, strength);
    const auto same = std::ranges::find_if(suspects_, [&](const Suspect& known) {
      return !known.pins.empty() && !suspect.pins.empty() &&
             IsSamePin(known.pins[0], suspect.pins[0]);
    });
    if (same == suspects_.end()) return suspects_.push_back(std::move(suspect));
    if (same->strength != strength) return;
    if (origin.kind == Cause::KIND_CLOCK && origin.event.time_ns() > same->origin.event.time_ns()) {
      suspect.origin.also_at = std::move(same->origin.also_at);
      std::swap(*same, suspect);
    }
    // One seeding cures every draw from a generator, but each of these needs its own fix.
    const bool own_fix = same->pins[0].kind() != Pin::KIND_GENERATOR &&
                         (strength == kTraced || (strength == kLikely && origin.unordered));
    if (own_fix && FileAndLineOf(suspect.origin) != FileAndLineOf(same->origin))
      same->origin.also_at.insert(FileAndLineOf(suspect.origin));
  }

  void AddOrders(Origin origin, Suspect::Strength strength) {
    for (const Cause::Kind kind : {Cause::KIND_HASH_ORDER, Cause::KIND_ADDRESS_ORDER}) {
      origin.kind = kind;
      Add(origin, strength);
    }
  }

  // Like Add, but replaces an unexplained origin with the set orders that could explain it, if any.
  void AddExplained(const Origin& origin, Suspect::Strength strength) {
    if (!IsUnexplained(origin)) return Add(origin, strength);
    if (origin.unordered) AddOrders(origin, strength);
  }

  std::vector<Suspect> Take() && { return std::move(suspects_); }

 private:
  std::vector<Suspect> suspects_;
};

}  // namespace

bool IsSamePin(const Pin& a, const Pin& b) {
  return a.SerializeAsString() == b.SerializeAsString();
}

Suspect MakeSuspect(const Origin& origin, Suspect::Strength strength) {
  return {.origin = origin, .strength = strength, .pins = PinsFor(origin)};
}

std::vector<Suspect> FindSuspects(const Journal& first, const Journal& second,
                                  const SiteTable& sites, const v1::Divergence* divergence) {
  Flow flow = FollowDifferences(first, second, sites, divergence);
  for (Origin& origin : flow.origins) {
    if (origin.kind != Cause::KIND_UNSEEDED_GENERATOR) continue;
    if (const v1::JournalSite* seeding = FirstSeeding(first, sites, origin.subject)) {
      origin.kind = Cause::KIND_SEEDED_LATE;
      origin.seeding = *seeding;
    }
  }
  SuspectList list;
  std::vector<const Origin*> unexplained;
  const std::optional<Origin> autotuning = Autotuning(first, sites);
  for (const int index : flow.traced) {
    // Within one process the choice stays, so the convolution itself would seem to repeat.
    const bool is_tuned = autotuning && MayBeTuned(flow.origins[index]);
    if (is_tuned) list.Add(*autotuning, kTraced);
    list.Add(flow.origins[index], is_tuned ? kLikely : kTraced);
    if (IsUnexplained(flow.origins[index])) unexplained.push_back(&flow.origins[index]);
  }
  const Suspect::Strength strength =
      flow.traced.empty() || !unexplained.empty() ? kLikely : kPossible;
  for (const Origin* origin : unexplained) {
    if (origin->unordered) list.AddOrders(*origin, kLikely);
  }
  const auto root = unexplained.empty() ? std::nullopt : std::optional(*unexplained[0]);
  std::vector<Origin> others = TimingHazards(first, sites);
  for (const int index : flow.hinted) {
    others.push_back(flow.origins[index]);
    if (others.back().kind == Cause::KIND_LIBRARY) list.Add(others.back(), strength);
  }
  SortByNearness(others, root);
  for (const Origin& origin : others) list.AddExplained(origin, strength);
  SortByNearness(flow.origins, std::nullopt);
  for (const Origin& origin : flow.origins) list.AddExplained(origin, kPossible);
  if (autotuning && divergence == nullptr) list.Add(*autotuning, kPossible);
  // A library may keep a set of its own.
  if (root) list.AddOrders(*root, kPossible);
  return std::move(list).Take();
}

}  // namespace twinrun
