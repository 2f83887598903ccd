#include "audit/kinds/diff/origin.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

namespace twinrun::diff {
namespace {

using v1::MeasuredValue;
using Indexes = std::set<int>;

// On its way to the value that differs, an error may shrink by this much and grow again.
constexpr double kDilution = 1e-3;
constexpr int kSameOperatorAndInput = 3;
// An inexact kernel makes the error of its inputs this many times larger.
constexpr double kLeastJump = 16;

std::vector<int> Marks(const OperatorGraph& graph, MeasuredValue::Role role) {
  std::vector<int> values;
  for (const Node& node : graph.nodes) {
    if (node.role == role) values.insert(values.end(), node.inputs.begin(), node.inputs.end());
  }
  return values;
}

// The nodes that `enters` accepts, and that lead to one of `open` through such nodes alone.
template <typename Predicate>
Indexes Ancestors(const OperatorGraph& graph, std::vector<int> open, Predicate enters) {
  Indexes found;
  while (!open.empty()) {
    const int index = open.back();
    open.pop_back();
    if (found.contains(index) || !enters(index)) continue;
    found.insert(index);
    open.insert(open.end(), graph.nodes[index].inputs.begin(), graph.nodes[index].inputs.end());
  }
  return found;
}

class Search {
 public:
  Search(const Both<OperatorGraph>& graphs, const Band& band) : graphs_(graphs), band_(band) {}

  Origin From(v1::Component component) {
    const bool is_forward =
        component == v1::EVALUATION ? Enter(MeasuredValue::ROLE_OUTPUT) : EnterFromLoss();
    if (!is_forward && component != v1::EVALUATION) {
      Clear(MeasuredValue::ROLE_LOSS);
      if (component != v1::GRADIENT || !Enter(MeasuredValue::ROLE_GRADIENT)) {
        Clear(MeasuredValue::ROLE_GRADIENT);
        Enter(component == v1::BUFFER ? MeasuredValue::ROLE_BUFFER : MeasuredValue::ROLE_PARAMETER);
      }
    }
    return Choose();
  }

 private:
  const Node& At(int side, int index) const { return graphs_[side].nodes[index]; }

  // Sets the regions to what leads to the values with that role, and says whether there is any.
  bool Enter(MeasuredValue::Role role) {
    for (const int side : {0, 1}) {
      regions_[side] = Ancestors(graphs_[side], Marks(graphs_[side], role), [&](int index) {
        const Node& node = At(side, index);
        // A mean hides most of an error, so a lone number must agree as closely as it can.
        const bool is_loose =
            node.sketch.count == 1 && node.distance > Float64Band(band_, node.sketch, node.sketch);
        return (!node.is_matched || is_loose) && !cleared_[side].contains(index);
      });
      // Such a number is only a way through to the tensors behind it.
      const auto is_inside = [&](int input) { return regions_[side].contains(input); };
      std::erase_if(regions_[side], [&](int index) {
        return At(side, index).is_matched &&
               std::ranges::none_of(At(side, index).inputs, is_inside);
      });
    }
    return !regions_[0].empty() || !regions_[1].empty();
  }

  bool EnterFromLoss() {
    Both<Sketch> losses = {};
    for (const int side : {0, 1}) {
      for (const int index : Marks(graphs_[side], MeasuredValue::ROLE_LOSS))
        losses[side].Add(At(side, index).sketch);
      losses[side].count = 1;
      losses[side].square = std::pow(losses[side].sum, 2);
    }
    const double distance = Distance(losses[0], losses[1]);
    if (distance <= Float64Band(band_, losses[0], losses[1]) * kDilution ||
        !Enter(MeasuredValue::ROLE_LOSS))
      return false;
    const auto is_tensor = [&](int index) { return At(1, index).sketch.count > 1; };
    return distance > band_.Allowed(losses[0], losses[1]) ||
           std::ranges::any_of(regions_[1], is_tensor);
  }

  // All that led to values which agree is sound, even if only one side has it.
  void Clear(MeasuredValue::Role role) {
    for (const int side : {0, 1})
      cleared_[side].merge(
          Ancestors(graphs_[side], Marks(graphs_[side], role), [](int) { return true; }));
  }

  // The unmatched nodes that also lead to a tensor which both sides have.
  Indexes Vouched(int side) const {
    std::vector<int> open;
    for (const Node& node : graphs_[side].nodes) {
      const Sketch& sketch = node.sketch;
      const bool varies = sketch.square * sketch.count > 1.001 * sketch.sum * sketch.sum;
      if (node.is_matched && node.partner >= 0 && node.follows_from_weights && node.is_float() &&
          varies)
        open.insert(open.end(), node.inputs.begin(), node.inputs.end());
    }
    return Ancestors(graphs_[side], open, [&](int index) {
      return !At(side, index).is_matched && !At(side, index).site->decides();
    });
  }

  bool IsLeaf(int side, int index) const {
    return !At(side, index).is_operator() && At(side, index).inputs.empty();
  }

  std::vector<int> Starts(int side) const {
    std::vector<int> starts;
    const auto is_inside = [&](int input) { return regions_[side].contains(input); };
    for (const int index : regions_[side]) {
      if (std::ranges::none_of(At(side, index).inputs, is_inside)) starts.push_back(index);
    }
    return starts;
  }

  // How well a node of A's stands for one of B's.
  int Likeness(int first, int second) const {
    bool shares_input = false;
    for (const int own : At(1, second).inputs) {
      for (const int other : At(0, first).inputs) {
        const Both<const Sketch*> pair = {&At(0, other).sketch, &At(1, own).sketch};
        shares_input = shares_input || At(1, own).partner == other ||
                       (pair[0]->count > 1 && Distance(*pair[0], *pair[1]) <= band_.least());
      }
    }
    return (shares_input ? 2 : 0) +
           (At(0, first).site->name() == At(1, second).site->name() ? 1 : 0);
  }

  Origin Choose() {
    // An earlier value that only one side reads is no fault in itself. The operator that reads it
    // is.
    const auto has_leaf = [&](int side) {
      return std::ranges::any_of(regions_[side], [&](int index) { return IsLeaf(side, index); });
    };
    for (const int side : {0, 1}) {
      if (!has_leaf(1 - side))
        std::erase_if(regions_[side], [&](int index) {
          return IsLeaf(side, index) && At(side, index).role != MeasuredValue::ROLE_START;
        });
    }
    const Both<std::vector<int>> starts = {Starts(0), Starts(1)};
    const Both<Indexes> vouched = {Vouched(0), Vouched(1)};
    const auto counterpart = [&](int second) {
      return std::ranges::min_element(starts[0], {}, [&](int first) {
        return std::tuple(second < 0 ? 0 : -Likeness(first, second), vouched[0].contains(first),
                          first);
      });
    };
    const auto best = std::ranges::min_element(starts[1], {}, [&](int second) {
      const auto first = counterpart(second);
      const bool is_alone = first == starts[0].end() || Likeness(*first, second) == 0;
      return std::tuple(At(1, second).role != MeasuredValue::ROLE_START,
                        vouched[1].contains(second), is_alone && !At(1, second).site->draws(),
                        second);
    });
    const auto other = counterpart(best == starts[1].end() ? -1 : *best);
    Origin origin = {{other == starts[0].end() ? nullptr : &At(0, *other),
                      best == starts[1].end() ? nullptr : &At(1, *best)}};
    // A's own form of the operator may give a value that B has elsewhere, as `x * 1` does.
    if (best == starts[1].end() ||
        (other != starts[0].end() && Likeness(*other, *best) == kSameOperatorAndInput))
      return origin;
    for (int first = 0; first < std::ssize(graphs_[0].nodes); ++first) {
      if (At(0, first).site->name() == At(1, *best).site->name() &&
          At(0, first).site->module() == At(1, *best).site->module() &&
          At(0, first).arguments != At(1, *best).arguments &&
          Likeness(first, *best) == kSameOperatorAndInput)
        return {{&At(0, first), origin.nodes[1]}};
    }
    return origin;
  }

  const Both<OperatorGraph>& graphs_;
  const Band& band_;
  Both<Indexes> cleared_;
  // The unmatched nodes that lead to the difference.
  Both<Indexes> regions_;
};

bool IsSameOperator(const Origin& origin) {
  const auto [first, second] = origin.nodes;
  return first != nullptr && second != nullptr && second->is_operator() && !second->site->draws() &&
         first->site->name() == second->site->name() && first->arguments == second->arguments;
}

double ErrorShare(const Node& node) {
  const double share = node.sketch.square > 0 ? node.sketch.error() / node.sketch.norm() : 0;
  return std::isnan(share) ? HUGE_VAL : share;
}

Origin FindInexactKernel(const Both<OperatorGraph>& graphs, const Band& band,
                         const Finding& finding) {
  const std::vector<Node>& nodes = graphs[finding.side].nodes;
  for (const Node& node : nodes) {
    double before = 0;
    for (const int input : node.inputs) before = std::max(before, ErrorShare(nodes[input]));
    const Node* partner =
        node.partner < 0 ? nullptr : &graphs[1 - finding.side].nodes[node.partner];
    const double most =
        band.MostError(finding.side, partner == nullptr ? 0 : ErrorShare(*partner), 1);
    const bool is_noise = node.is_matched && partner == nullptr;
    if (!node.is_operator() || is_noise || ErrorShare(node) <= std::max(most, kLeastJump * before))
      continue;
    return finding.side == 1 ? Origin{{partner, &node}} : Origin{{&node, partner}};
  }
  return {};
}

}  // namespace

Origin FindOrigin(Both<OperatorGraph>& graphs, const Band& band, const Finding& finding,
                  bool weights_match) {
  if (finding.kind == Finding::Kind::kAccuracy) {
    MatchGraphs(graphs, band, band.least(), weights_match);
    return FindInexactKernel(graphs, band, finding);
  }
  const auto search = [&](double tolerance) {
    MatchGraphs(graphs, band, tolerance, weights_match);
    return Search(graphs, band).From(finding.divergence.component());
  };
  Origin origin = search(finding.error * kDilution);
  if (IsSameOperator(origin) && origin.nodes[1]->site->decides()) {
    origin.is_tie = true;
  } else if (IsSameOperator(origin) || origin.nodes[1] == nullptr) {
    // That operator may only have made an earlier error large enough to be seen. If it is rounding,
    // the widest match passes over it. If it is a small change, the narrowest finds it.
    origin = search(1);
    const bool is_small = finding.error < kDilution;
    if ((IsSameOperator(origin) && is_small) || origin.nodes[1] == nullptr) origin = search(0);
  }
  // Each side may compute the other's output too, and return another value.
  const Both<std::vector<int>> outputs = {Marks(graphs[0], MeasuredValue::ROLE_OUTPUT),
                                          Marks(graphs[1], MeasuredValue::ROLE_OUTPUT)};
  if (origin.nodes == Both<const Node*>() && !outputs[0].empty() && !outputs[1].empty())
    origin.nodes = {&graphs[0].nodes[outputs[0][0]], &graphs[1].nodes[outputs[1][0]]};
  return origin;
}

Origin FindFirstRounded(Both<OperatorGraph>& graphs, const Band& band) {
  MatchGraphs(graphs, band, band.least(), /*weights_match=*/true);
  for (const Node& node : graphs[1].nodes) {
    // Masks may differ in their bits, and in their type, to no effect.
    const bool is_number = node.is_float() && node.sketch.extremes == 0 && node.sketch.square > 0;
    const auto is_computed = [](const Node& one) {
      return one.is_operator() && !one.inputs.empty();
    };
    if (!is_computed(node) || !is_number || !node.is_matched || node.partner < 0 ||
        !node.has_other_bits)
      continue;
    // A cast has no counterpart but the value that it casts.
    const Node& partner = graphs[0].nodes[node.partner];
    const bool is_cast =
        node.type.substr(0, node.type.find('[')) != partner.type.substr(0, partner.type.find('['));
    return {{is_computed(partner) && !(is_cast && node.inputs.size() == 1) ? &partner : nullptr,
             &node}};
  }
  return {};
}

std::vector<v1::ErrorPoint> ErrorsOfOperators(const Both<OperatorGraph>& graphs, const Band& band) {
  // An unmatched operator is held against the one that A runs in the same turn, if both run as
  // many.
  std::map<std::pair<std::string_view, double>, Both<std::vector<const Node*>>> alike;
  for (const int side : {0, 1}) {
    for (const Node& node : graphs[side].nodes) {
      if (node.is_operator() && node.is_float() && node.follows_from_weights &&
          node.sketch.square > 0)
        alike[{node.site->name(), node.sketch.count}][side].push_back(&node);
    }
  }
  std::vector<v1::ErrorPoint> points;
  for (const auto& [key, sides] : alike) {
    for (size_t i = 0; i < sides[1].size(); ++i) {
      const Node& node = *sides[1][i];
      const bool has_partner = node.is_matched && node.partner >= 0;
      if (!has_partner && (node.is_matched || sides[0].size() != sides[1].size())) continue;
      const Sketch& other =
          has_partner ? graphs[0].nodes[node.partner].sketch : sides[0][i]->sketch;
      const std::string& module = node.site->module();
      points.push_back(
          MakePoint(&node - graphs[1].nodes.data() + 1,
                    node.site->name() + (module.empty() ? "" : " in " + module),
                    has_partner ? node.distance : Distance(other, node.sketch),
                    std::min(1.0, band.Allowed(has_partner ? node.sketch : other, node.sketch))));
    }
  }
  std::ranges::sort(points, {}, &v1::ErrorPoint::position);
  return points;
}

}  // namespace twinrun::diff
