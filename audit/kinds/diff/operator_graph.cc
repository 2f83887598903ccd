#include "audit/kinds/diff/operator_graph.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "absl/strings/match.h"
#include "recorder/trace/trace_format.h"

namespace twinrun::diff {
namespace {

using v1::MeasuredValue;

// A match says nothing of an input that is this many times smaller than what the match tolerates.
constexpr double kDrowned = 1e-3;

// A node alone, or the sum of a group.
struct Candidate {
  Sketch sketch;
  std::vector<int> nodes;
};

bool IsValue(const Node& node) { return node.role <= MeasuredValue::ROLE_START; }

Candidate Sum(const OperatorGraph& graph, const std::vector<int>& nodes) {
  Candidate candidate = {{}, nodes};
  for (const int node : nodes) candidate.sketch.Add(graph.nodes[node].sketch);
  return candidate;
}

std::pair<double, double> KeyOf(const Candidate& one) {
  return {one.sketch.count, one.sketch.norm()};
}

std::vector<Candidate> CandidatesOf(const OperatorGraph& graph) {
  std::vector<Candidate> candidates;
  for (const std::vector<int>& group : graph.groups) {
    if (!IsValue(graph.nodes[group[0]])) continue;
    for (const int node : group) candidates.push_back(Sum(graph, {node}));
    if (group.size() > 1) candidates.push_back(Sum(graph, group));
  }
  std::ranges::stable_sort(candidates, {}, KeyOf);
  return candidates;
}

void NoteMatch(const Candidate& own, const Candidate& other, double distance, bool has_other_bits,
               OperatorGraph& graph) {
  for (const int index : own.nodes) {
    Node& node = graph.nodes[index];
    // Of several counterparts, one with the same bits is the true one.
    if (node.is_matched &&
        std::tie(node.has_other_bits, node.distance) <= std::tie(has_other_bits, distance))
      continue;
    node.is_matched = true;
    node.partner = other.nodes[0];
    node.distance = distance;
    node.has_other_bits = has_other_bits;
  }
}

void MatchByValue(const Both<std::vector<Candidate>>& candidates, int side, const Band& band,
                  double tolerance, OperatorGraph& graph) {
  const auto limit = [&](const Sketch& first, const Sketch& second) {
    return std::min(band.Allowed(first, second),
                    std::max(tolerance, Float64Band(band, first, second)));
  };
  const std::vector<Candidate>& others = candidates[1 - side];
  for (const Candidate& own : candidates[side]) {
    const auto [count, norm] = KeyOf(own);
    // What is only noise is no evidence either way.
    if (Float64Band(band, own.sketch, own.sketch) > 1 && own.nodes.size() == 1) {
      graph.nodes[own.nodes[0]].is_matched = true;
      continue;
    }
    const double reach = 4 * limit(own.sketch, own.sketch) * norm;
    for (auto other = std::ranges::lower_bound(others, std::pair(count, norm - reach), {}, KeyOf);
         other != others.end() && KeyOf(*other) <= std::pair(count, norm + reach); ++other) {
      Sketch theirs = {other->sketch};
      // One side's mask may be minus infinity, and the other's only very low.
      theirs.extremes = own.sketch.extremes;
      const double distance = Distance(own.sketch, theirs);
      if (distance > limit(own.sketch, theirs)) continue;
      NoteMatch(own, *other, distance, own.sketch.bits != theirs.bits, graph);
      if (own.sketch.bits == theirs.bits) break;
    }
  }
}

// Matches operators of which one side has more values, as padding or a repeated prompt brings
// about.
void MatchByOverlap(Both<OperatorGraph>& graphs) {
  std::map<std::pair<std::string_view, int64_t>, Both<std::vector<Candidate>>> by_name;
  for (const int side : {0, 1}) {
    for (const std::vector<int>& group : graphs[side].groups) {
      const Node& first = graphs[side].nodes[group[0]];
      if (!first.sketch.samples.empty())
        by_name[{first.site->name(), first.token}][side].push_back(Sum(graphs[side], group));
    }
  }
  for (const auto& [name, sides] : by_name) {
    for (const Candidate& first : sides[0]) {
      for (const Candidate& second : sides[1]) {
        if (first.sketch.count == second.sketch.count) continue;
        const Overlap overlap = OverlapOf(first.sketch, second.sketch);
        if (!overlap.is_contained) continue;
        NoteMatch(first, second, 0, overlap.has_other_bits, graphs[0]);
        NoteMatch(second, first, 0, overlap.has_other_bits, graphs[1]);
      }
    }
  }
}

// A large number for a mask makes scores match, whatever they were before.
void UnmatchDrowned(OperatorGraph& graph, double tolerance) {
  for (Node& node : graph.nodes) {
    const auto is_drowned = [&](int index) {
      const Node& input = graph.nodes[index];
      return !input.is_matched && input.sketch.count == node.sketch.count && input.is_float() &&
             input.sketch.norm() * kDrowned < tolerance * node.sketch.norm() &&
             input.sketch.norm() < kDrowned * node.sketch.norm();
    };
    if (node.is_matched && node.is_operator() && std::ranges::any_of(node.inputs, is_drowned))
      node.is_matched = false;
  }
}

}  // namespace

bool Node::is_float() const {
  return absl::StrContains(type, "float") || type.starts_with("complex");
}

OperatorGraph::OperatorGraph(const v1::Run& run, const AuditContext& context)
    : files_(OpenValueFiles(run, trace::kOperatorsSuffix, context)) {
  if (files_.empty()) return;
  ValueFile& file = files_.front();
  // A group is known by its site, by how often that had come up in the round, and by its token.
  std::map<std::pair<int, int>, int> seen;
  std::map<std::tuple<int, int, int64_t>, int> numbers;
  while (const std::optional<v1::ValueLine> line = file.Next()) {
    for (const MeasuredValue& value : line->values()) {
      Node node = {.sketch = Sketch::Parse(value.sketch()),
                   .role = value.role(),
                   .site = &file.site(value.site()),
                   .arguments = value.arguments(),
                   .type = value.type(),
                   .token = value.token(),
                   .follows_from_weights = value.role() == MeasuredValue::ROLE_START};
      for (const int input : value.inputs()) {
        if (input < 0 || input >= std::ssize(nodes)) continue;
        node.inputs.push_back(input);
        node.follows_from_weights = node.follows_from_weights || nodes[input].follows_from_weights;
      }
      for (const int view : value.views()) node.views.push_back(&file.site(view));
      const int occurrence = seen[{value.site(), value.round()}]++;
      node.group = numbers.try_emplace({value.site(), occurrence, value.token()}, numbers.size())
                       .first->second;
      groups.resize(numbers.size());
      groups[node.group].push_back(static_cast<int>(nodes.size()));
      nodes.push_back(std::move(node));
    }
  }
}

std::vector<const v1::ValueSite*> OperatorGraph::Sites() const {
  std::vector<const v1::ValueSite*> sites;
  if (files_.empty()) return sites;
  for (const v1::ValueSite& site : files_.front().sites()) sites.push_back(&site);
  return sites;
}

double Float64Band(const Band& band, const Sketch& first, const Sketch& second) {
  return band.Allowed(first, second) * (band.is_coarse() ? 1 : kFloat64Noise / band.least());
}

void MatchGraphs(Both<OperatorGraph>& graphs, const Band& band, double tolerance,
                 bool weights_match) {
  const Both<std::vector<Candidate>> candidates = {CandidatesOf(graphs[0]),
                                                   CandidatesOf(graphs[1])};
  for (const int side : {0, 1}) {
    for (Node& node : graphs[side].nodes) node.is_matched = false;
    MatchByValue(candidates, side, band, tolerance, graphs[side]);
  }
  MatchByOverlap(graphs);
  for (OperatorGraph& graph : graphs) {
    for (Node& node : graph.nodes)
      node.is_matched =
          node.is_matched || (weights_match && node.role == MeasuredValue::ROLE_START);
    UnmatchDrowned(graph, tolerance);
  }
}

}  // namespace twinrun::diff
