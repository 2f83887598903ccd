#include "audit/verdict/places.h"

#include <algorithm>
#include <set>

#include "platform/version.h"

namespace twinrun {
namespace {

using v1::Observation;

template <typename Message>
void Fill(const v1::Run& run, Message& message) {
  const RankPlace place = PlaceOfRank(run, message.rank());
  if (place.node) message.set_node(*place.node);
  message.set_host(place.host);
  message.set_device(place.device);
}

// Returns the last of the divergence's runs that has ended, or else the job's first. A record's own
// part comes first, since that is the run whose device matters.
const v1::Run& RunOf(const v1::Job& job, const v1::Divergence& divergence) {
  const v1::Run* found = &job.runs(0);
  for (const v1::Run& run : job.runs()) {
    if (!run.has_outcome() || std::ranges::count(divergence.runs(), run.plan().name()) == 0)
      continue;
    found = &run;
    if (run.plan().has_part()) break;
  }
  return *found;
}

}  // namespace

RankPlace PlaceOfRank(const v1::Run& run, int rank) {
  RankPlace place;
  const std::string number = absl::StrCat(rank);
  for (const Observation& seen : run.outcome().observations()) {
    const bool is_device = seen.kind() == Observation::KIND_DEVICE;
    if ((!is_device && seen.kind() != Observation::KIND_RANK) || seen.subject() != number) continue;
    if (is_device && place.device.empty()) place.device = seen.detail();
    if (!seen.has_node() || place.node) continue;
    place.node = seen.node();
    place.host = seen.host();
  }
  return place;
}

void AddPlaces(const v1::Job& job, v1::Report& report) {
  if (job.runs().empty() || job.rules() < kRulesWithNodes) return;
  const v1::Run& run = RunOf(job, report.divergence());
  // A file belongs to no rank.
  if (report.has_divergence() && report.divergence().file().empty())
    Fill(run, *report.mutable_divergence());
  if (report.has_cause()) Fill(run, *report.mutable_cause());
  for (v1::Cause& cause : *report.mutable_causes()) Fill(run, cause);
  for (v1::Restart& restart : *report.mutable_restarts()) {
    if (restart.has_divergence()) Fill(run, *restart.mutable_divergence());
  }
  std::set<int> nodes;
  for (const Observation& seen : run.outcome().observations()) {
    if (seen.has_node()) nodes.insert(seen.node());
  }
  if (nodes.size() > 1) report.mutable_coverage()->set_nodes(static_cast<int>(nodes.size()));
}

}  // namespace twinrun
