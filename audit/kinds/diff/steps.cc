#include "audit/kinds/diff/steps.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "audit/kinds/diff/values/tensor_sets.h"
#include "audit/kinds/diff/values/value_files.h"
#include "audit/verdict/source_lines.h"
#include "recorder/trace/trace_format.h"

namespace twinrun::diff {
namespace {

using absl::StrCat;
using v1::MeasuredValue;
using Kind = Finding::Kind;

// One side's rounding error is held against the largest of the other's in this many steps.
constexpr size_t kRecentSteps = 8;
// Weights that are rounded by more than this share are stored in 16 bits.
constexpr double kNarrowWeights = 0x1p-14;
// The plot goes on for this many steps after a finding.
constexpr int64_t kStepsShownAfter = 50;
// Without the other side's weights, a step this near its band may lead to one beyond it.
constexpr double kDrifting = 0.1;

// All that one side's processes wrote for one step.
struct StepValues {
  std::map<MeasuredValue::Role, std::vector<NamedSketch>> by_role;
  // With their projections, by name and shape.
  std::multimap<std::pair<std::string, std::string>, MeasuredValue> saved;
  bool took_weights = false;
};

class SideReader {
 public:
  SideReader(const v1::Run& run, const AuditContext& context)
      : files_(OpenValueFiles(run, trace::kValuesSuffix, context)) {}

  StepValues Read(int64_t step) {
    StepValues values;
    for (ValueFile& file : files_) {
      while (const std::optional<v1::ValueLine> line = file.Next(step)) {
        values.took_weights = values.took_weights || line->took_weights();
        for (const v1::OptimizerSetting& one : line->settings()) settings_[one.name()] = one;
        for (const MeasuredValue& value : line->values()) {
          const bool is_of_one_rank =
              value.role() == MeasuredValue::ROLE_START || value.role() == MeasuredValue::ROLE_LOSS;
          if (is_of_one_rank && &file != &files_.front()) continue;
          if (value.role() == MeasuredValue::ROLE_SAVED)
            values.saved.emplace(std::pair(file.site(value.site()).name(), value.type()), value);
          if (value.role() == MeasuredValue::ROLE_SAVED && value.sketch().empty()) continue;
          values.by_role[value.role()].push_back(
              {file.site(value.site()).name(), Sketch::Parse(value.sketch())});
        }
      }
    }
    return values;
  }

  const std::map<std::string, v1::OptimizerSetting>& settings() const { return settings_; }

 private:
  std::list<ValueFile> files_;
  std::map<std::string, v1::OptimizerSetting> settings_;
};

std::string Numbers(const v1::OptimizerSetting& setting) {
  return absl::StrJoin(setting.values(), " and ", [](std::string* out, double number) {
    absl::StrAppendFormat(out, "%.8g", number);
  });
}

bool AreAlike(const v1::OptimizerSetting& first, const v1::OptimizerSetting& second) {
  return std::ranges::equal(first.values(), second.values(), [](double a, double b) {
    return std::abs(a - b) <= 2 * kFloat32Epsilon * std::abs(a);
  });
}

Finding OtherSetting(int64_t step, const Both<const v1::OptimizerSetting*>& settings,
                     const std::string& name, const Both<std::string>& values) {
  Finding finding =
      MakeFinding(Kind::kKnown, step, name.ends_with(".lr") ? v1::LEARNING_RATE : v1::OPTIMIZER,
                  name, StrCat(values[0], " against ", values[1]));
  for (const int side : {0, 1})
    SetFileAndLine(settings[side]->file(), settings[side]->line(), finding.places[side]);
  finding.places[1].set_kind(v1::Cause::KIND_OTHER_SETTING);
  finding.places[1].set_summary(
      StrCat(name, " is ", values[1], " in step ", step, ", where A has ", values[0]));
  return finding;
}

class StepComparison {
 public:
  StepComparison(const Both<const v1::Run*>& runs, const AuditContext& context, const Band& band,
                 Findings& findings)
      : readers_{SideReader(*runs[0], context), SideReader(*runs[1], context)},
        band_(band),
        findings_(findings) {}

  void Read(int64_t step) {
    step_ = step;
    was_in_step_ = step <= 1 || values_[1].took_weights;
    values_ = {readers_[0].Read(step), readers_[1].Read(step)};
  }

  void CompareStart() {
    Both<Sketch> pools = {};
    for (const int side : {0, 1}) {
      for (const NamedSketch& one : values_[side].by_role[MeasuredValue::ROLE_START])
        pools[side].Add(one.sketch);
    }
    findings_.starts_alike =
        Distance(pools[0], pools[1]) <= band_.AllowedForWeight(pools[0], pools[1]);
  }

  void CompareUpdate() {
    const SetComparison gradients = CompareGradients();
    const SetComparison weights = Compare(MeasuredValue::ROLE_PARAMETER);
    const SetComparison buffers = Compare(MeasuredValue::ROLE_BUFFER);
    const bool is_drifting = !was_in_step_ && nearest_ > kDrifting;
    AddPoint({&gradients, &weights, &buffers});
    const auto is_narrow = [&](int side) {
      return weights.totals[side].error() > kNarrowWeights * weights.totals[side].norm();
    };
    if (step_ == 1 && is_narrow(0) != is_narrow(1) &&
        band_.AllowedForWeight(weights.totals[0], weights.totals[1]) < kNarrowWeights) {
      findings_.warnings.insert(
          StrCat(kSideNames[is_narrow(0) ? 0 : 1],
                 " keeps its weights in 16 bits, which loses updates that are small beside them. "
                 "That is rounding, but it can slow training."));
    }
    has_weights_ = has_weights_ || weights.totals[1].count > 0;
    if (values_[1].by_role[MeasuredValue::ROLE_LOSS].empty() && gradients.totals[1].square == 0 &&
        !has_weights_ && buffers.totals[1].count == 0 && step_ > 1)
      findings_.Add(MakeFinding(Kind::kDoubt, step_, v1::PARAMETER, "the state",
                                "the step has no tensor to measure"));

    // Gradients on another scale, which the learning rate makes up for, are the same computation.
    if (gradients.differs() && !pending_) pending_ = Beyond(gradients, gradient_component_);
    const bool moves_weights =
        weights.total_error > kFloat64Noise || (!has_weights_ && gradient_component_ == v1::LOSS);
    std::optional<Finding> found = moves_weights ? pending_ : std::nullopt;
    if (!found && weights.total_error > kFloat64Noise)
      found = SettingThatDiffers(weights.differs());
    if (!found && weights.differs()) found = Beyond(weights, v1::PARAMETER);
    if (!found && buffers.differs()) found = Beyond(buffers, v1::BUFFER);
    if (found && found->kind == Kind::kValue && is_drifting) {
      found->kind = Kind::kDoubt;
      found->divergence.set_detail(
          "the sides had drifted apart, since the model is too large to hand its weights over at "
          "every step");
    }
    if (!found && !pending_) found = UnsoundRounding(gradients);
    if (found) findings_.Add(*std::move(found));
  }

  void OnlyPlot() {
    const int64_t tensors = findings_.tensors;
    const SetComparison gradients = CompareGradients();
    AddPoint({&gradients});
    findings_.tensors = tensors;
  }

  void CompareSaves() {
    CompareSavedOrder();
    const SetComparison saved = Compare(MeasuredValue::ROLE_SAVED);
    if (saved.differs() && saved.only_side >= 0) {
      findings_.not_compared.insert(StrCat("tensors that only ", kSideNames[saved.only_side],
                                           " saves, such as ", saved.name));
    } else if (saved.differs()) {
      findings_.Add(InSaves(Beyond(saved, v1::OUTPUT)));
    }
  }

 private:
  // A sketch does not tell the order of the elements, and integers have none.
  void CompareSavedOrder() {
    for (const auto& named : values_[1].saved) {
      const MeasuredValue& second = named.second;
      const Sketch sketch = Sketch::Parse(second.sketch());
      const double allowed =
          second.sketch().empty() ? kFloat64Noise : 4 * band_.Allowed(sketch, sketch);
      const auto is_same = [&](const auto& first) {
        return first.first.second == second.type() &&
               std::ranges::equal(
                   first.second.projections(), second.projections(), [&](double a, double b) {
                     return std::abs(a - b) <= allowed * second.projections(0) + kFloat64Noise;
                   });
      };
      if (values_[0].saved.contains(named.first) && std::ranges::none_of(values_[0].saved, is_same))
        findings_.Add(InSaves(MakeFinding(Kind::kKnown, step_, v1::OUTPUT, named.first.first)));
    }
  }

  static Finding InSaves(Finding finding) {
    finding.kind = Kind::kKnown;
    finding.places[1].set_kind(v1::Cause::KIND_OTHER_COMPUTATION);
    finding.places[1].set_summary(
        "the training agrees, so it comes from what the script does before it saves");
    return finding;
  }

  SetComparison Compare(MeasuredValue::Role role) {
    findings_.tensors += std::ssize(values_[1].by_role[role]);
    return CompareTensorSets({values_[0].by_role[role], values_[1].by_role[role]}, band_,
                             role == MeasuredValue::ROLE_PARAMETER);
  }

  // Where a side's gradients are gone by the end of its step, the sum of the losses stands in.
  SetComparison CompareGradients() {
    const auto has_any = [](StepValues& one) {
      return !one.by_role[MeasuredValue::ROLE_GRADIENT].empty();
    };
    gradient_component_ = has_any(values_[0]) && has_any(values_[1]) ? v1::GRADIENT : v1::LOSS;
    if (gradient_component_ == v1::GRADIENT) return Compare(MeasuredValue::ROLE_GRADIENT);
    SetComparison losses = {.name = "loss"};
    for (const int side : {0, 1}) {
      Sketch& total = losses.totals[side];
      for (const NamedSketch& one : values_[side].by_role[MeasuredValue::ROLE_LOSS])
        total.Add(one.sketch);
      total.count = 1;
      total.square = total.sum * total.sum;
    }
    losses.total_error = losses.error = Distance(losses.totals[0], losses.totals[1]);
    losses.allowed = band_.Allowed(losses.totals[0], losses.totals[1]);
    return losses;
  }

  void AddPoint(const std::vector<const SetComparison*>& sets) {
    const auto share = [](const SetComparison* one) {
      return one->name.empty() ? -1 : one->error / one->allowed;
    };
    // The weights have so narrow a band that they would hide the gradients' course.
    const SetComparison& nearest = **std::ranges::max_element(sets, {}, share);
    const SetComparison& shown = nearest.differs() && !sets[0]->differs() ? nearest : *sets[0];
    nearest_ = share(&nearest);
    if (!shown.name.empty())
      findings_.steps.push_back(MakePoint(step_, shown.name, shown.error, shown.allowed));
  }

  Finding Beyond(const SetComparison& set, v1::Component component) const {
    Finding finding =
        MakeFinding(Kind::kValue, step_, component, set.name,
                    set.only_side < 0 ? "" : StrCat("only ", kSideNames[set.only_side], " has it"));
    finding.error = set.error;
    finding.allowed = set.allowed;
    return finding;
  }

  std::optional<Finding> SettingThatDiffers(bool weights_differ) const {
    const auto& [firsts, seconds] = std::tie(readers_[0].settings(), readers_[1].settings());
    bool share_a_class = false;
    for (const auto& [name, second] : seconds) {
      const auto first = firsts.find(name);
      if (first == firsts.end()) continue;
      share_a_class = true;
      if (name.ends_with(".initial_lr") || AreAlike(first->second, second)) continue;
      // A scheduler's rate differs because of the optimizer's line if it starts from another one.
      const std::string start = absl::StrReplaceAll(name, {{".lr", ".initial_lr"}});
      const bool from_start = firsts.contains(start) && seconds.contains(start) &&
                              !AreAlike(firsts.at(start), seconds.at(start));
      return OtherSetting(
          step_, {&firsts.at(from_start ? start : name), &seconds.at(from_start ? start : name)},
          name, {Numbers(first->second), Numbers(second)});
    }
    if (share_a_class || !weights_differ || firsts.empty() || seconds.empty()) return std::nullopt;
    const Both<const v1::OptimizerSetting*> last = {&firsts.rbegin()->second,
                                                    &seconds.rbegin()->second};
    const auto class_of = [&](int side) {
      return last[side]->name().substr(0, last[side]->name().find('.'));
    };
    return OtherSetting(step_, last, "the optimizer", {class_of(0), class_of(1)});
  }

  // The band is measured from the real values, so it must be shown that those are only rounded.
  std::optional<Finding> UnsoundRounding(const SetComparison& gradients) {
    const Both<Sketch>& totals = gradients.totals;
    for (const int side : {0, 1}) {
      recent_errors_[side].push_back(std::isnan(totals[side].error()) ? HUGE_VAL
                                                                      : totals[side].error());
      if (recent_errors_[side].size() > kRecentSteps) recent_errors_[side].pop_front();
    }
    for (const int side : {1, 0}) {
      const double norm = totals[side].norm();
      const double most = band_.MostError(side, std::ranges::max(recent_errors_[1 - side]), norm);
      if (recent_errors_[side].back() <= most || norm == 0) continue;
      Finding finding = MakeFinding(Kind::kAccuracy, step_, gradient_component_, gradients.name);
      finding.side = side;
      finding.error = recent_errors_[side].back() / norm;
      finding.allowed = most / norm;
      return finding;
    }
    if (gradients.total_error <= band_.least() ||
        band_.Allowed(totals[0], totals[1]) <= band_.widest())
      return std::nullopt;
    return MakeFinding(Kind::kDoubt, step_, gradient_component_, gradients.name,
                       "rounding alone moves it too far for anything to be told");
  }

  Both<SideReader> readers_;
  const Band& band_;
  Findings& findings_;
  int64_t step_ = 0;
  Both<StepValues> values_;
  v1::Component gradient_component_ = v1::GRADIENT;
  // The sides went into this step with the same weights.
  bool was_in_step_ = true;
  bool has_weights_ = false;
  // The last step's largest error, as a share of what was allowed.
  double nearest_ = 0;
  Both<std::deque<double>> recent_errors_;
  // The first gradient that differs. It counts once the weights do.
  std::optional<Finding> pending_;
};

}  // namespace

void CompareSteps(const Both<const v1::Run*>& runs, const AuditContext& context, const Band& band,
                  bool with_saves, Findings& findings) {
  StepComparison comparison(runs, context, band, findings);
  const int64_t steps = std::min(runs[0]->steps(), runs[1]->steps());
  int64_t step = 0;
  for (; step <= steps && !findings.first; ++step) {
    comparison.Read(step);
    step == 0 ? comparison.CompareStart() : comparison.CompareUpdate();
    if (with_saves) comparison.CompareSaves();
  }
  for (const int64_t last = std::min(steps, step + kStepsShownAfter); step <= last; ++step) {
    comparison.Read(step);
    comparison.OnlyPlot();
  }
  if (runs[0]->steps() == runs[1]->steps()) return;
  const int shorter = runs[0]->steps() == steps ? 0 : 1;
  Finding finding = MakeFinding(Kind::kKnown, steps + 1, v1::STEP_COUNT, "",
                                StrCat(kSideNames[shorter], " ends after ", steps));
  finding.places[1].set_kind(v1::Cause::KIND_OTHER_COMPUTATION);
  finding.places[1].set_summary(StrCat(kSideNames[shorter], " ends after step ", steps, ", and ",
                                       kSideNames[1 - shorter], " trains on"));
  findings.Add(std::move(finding));
}

}  // namespace twinrun::diff
