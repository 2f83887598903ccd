// Says on which node and device a rank ran.

#ifndef AUDIT_VERDICT_PLACES_H_
#define AUDIT_VERDICT_PLACES_H_

#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "twinrun/v1/job.pb.h"

namespace twinrun {

// As the fields of these names in a Divergence.
struct RankPlace {
  std::optional<int> node;
  std::string host;
  std::string device;
};

// The run must have ended. What it does not tell is left empty.
RankPlace PlaceOfRank(const v1::Run& run, int rank);

// Fills in where the report's divergences and causes showed, and how many nodes there were.
void AddPlaces(const v1::Job& job, v1::Report& report);

// Returns a text such as "node 1 (gpu-07), cuda:2 (NVIDIA H100, GPU-...)", or nothing.
template <typename Message>
std::string DescribePlace(const Message& place) {
  const std::string node =
      place.has_node() ? absl::StrCat("node ", place.node(), " (", place.host(), ")") : "";
  return absl::StrCat(node, node.empty() || place.device().empty() ? "" : ", ", place.device());
}

}  // namespace twinrun

#endif  // AUDIT_VERDICT_PLACES_H_
