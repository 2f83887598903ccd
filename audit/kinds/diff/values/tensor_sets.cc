#include "audit/kinds/diff/values/tensor_sets.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

namespace twinrun::diff {
namespace {

// The last part of a name, such as "fc.weight", outlives the renaming of a class.
std::string_view WithoutClass(std::string_view name) { return name.substr(name.find('.') + 1); }

void DropZerosAndCopies(std::vector<NamedSketch>& tensors) {
  std::set<std::tuple<double, double, double>> seen;
  std::erase_if(tensors, [&](const NamedSketch& one) {
    const Sketch& sketch = one.sketch;
    return (sketch.square == 0 && sketch.extremes == 0) ||
           !seen.emplace(sketch.count, sketch.square, sketch.sums[0][0]).second;
  });
}

class SetMatcher {
 public:
  SetMatcher(const Band& band, bool are_weights, double largest, SetComparison& result)
      : band_(band), are_weights_(are_weights), largest_(largest), result_(result) {}

  double Allowed(const Sketch& first, const Sketch& second) const {
    const double measured =
        are_weights_ ? band_.AllowedForWeight(first, second) : band_.Allowed(first, second);
    // A tensor that is zero but for rounding may be anything below that.
    return std::max(measured, kFloat64Noise * largest_ / std::max(first.norm(), second.norm()));
  }

  void Note(const std::string& name, const Sketch& first, const Sketch& second) {
    const double error = Distance(first, second);
    const double allowed =
        std::min(Allowed(first, second), first.extremes == second.extremes ? 4 : 0.5);
    // What is only noise says nothing about how near the sides are.
    if (allowed >= 1 ||
        (!result_.name.empty() && error / allowed <= result_.error / result_.allowed))
      return;
    result_.name = name;
    result_.error = error;
    result_.allowed = allowed;
  }

  // Takes out each tensor that has a counterpart, and each that is only noise.
  void Pair(Both<std::vector<NamedSketch>>& sides) {
    std::erase_if(sides[1], [&](const NamedSketch& second) {
      const auto is_same = [&](const NamedSketch& first) {
        return first.sketch.count == second.sketch.count &&
               Distance(first.sketch, second.sketch) <=
                   std::min(Allowed(first.sketch, second.sketch), band_.widest());
      };
      const auto first = std::ranges::find_if(sides[0], is_same);
      if (first == sides[0].end()) return false;
      Note(second.name, first->sketch, second.sketch);
      sides[0].erase(first);
      return true;
    });
    for (std::vector<NamedSketch>& side : sides) {
      std::erase_if(side, [&](const NamedSketch& one) {
        return one.sketch.extremes == 0 && !band_.is_coarse() &&
               Allowed(one.sketch, one.sketch) > 4;
      });
    }
  }

  // Names the worst of the tensors that are left, if any has a counterpart by name or by place.
  bool NoteByName(const Both<std::vector<NamedSketch>>& sides) {
    bool has_all = sides[0].size() == sides[1].size();
    for (size_t i = 0; i < sides[1].size(); ++i) {
      const NamedSketch& second = sides[1][i];
      auto first = std::ranges::find(sides[0], WithoutClass(second.name),
                                     [](const NamedSketch& one) { return WithoutClass(one.name); });
      if (first == sides[0].end() && has_all) first = sides[0].begin() + i;
      if (first == sides[0].end() || first->sketch.count != second.sketch.count) {
        has_all = false;
        continue;
      }
      Note(second.name, first->sketch, second.sketch);
    }
    return has_all;
  }

 private:
  const Band& band_;
  bool are_weights_;
  double largest_;
  SetComparison& result_;
};

Sketch Pool(const std::vector<NamedSketch>& tensors) {
  Sketch pool = {};
  for (const NamedSketch& one : tensors) pool.Add(one.sketch);
  return pool;
}

}  // namespace

SetComparison CompareTensorSets(Both<std::vector<NamedSketch>> sides, const Band& band,
                                bool are_weights) {
  SetComparison result;
  for (const int side : {0, 1}) {
    DropZerosAndCopies(sides[side]);
    result.totals[side] = Pool(sides[side]);
  }
  result.total_error = Distance(result.totals[0], result.totals[1]);
  SetMatcher matcher(band, are_weights, result.totals[1].norm(), result);
  matcher.Pair(sides);
  if (sides[0].empty() && sides[1].empty()) return result;

  // Tensors that keep their names and sizes have not been regrouped, and a pool would dilute them.
  SetComparison by_name = result;
  const bool has_all =
      SetMatcher(band, are_weights, result.totals[1].norm(), by_name).NoteByName(sides);
  const auto has_its_name = [](const NamedSketch& first, const NamedSketch& second) {
    return WithoutClass(first.name) == WithoutClass(second.name);
  };
  if (has_all && std::ranges::equal(sides[0], sides[1], has_its_name)) return by_name;
  const int named = sides[1].empty() ? 0 : 1;
  matcher.Note(sides[named][0].name, Pool(sides[0]), Pool(sides[1]));
  if (sides[0].empty() || sides[1].empty()) result.only_side = named;
  return result.differs() && by_name.differs() ? by_name : result;
}

}  // namespace twinrun::diff
