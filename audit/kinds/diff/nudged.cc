#include "audit/kinds/diff/nudged.h"

#include <algorithm>
#include <list>
#include <map>
#include <ranges>
#include <string>

#include "absl/strings/str_cat.h"
#include "audit/job/framework.h"
#include "audit/kinds/diff/values/value_files.h"
#include "audit/verdict/obstacle.h"
#include "recorder/trace/trace_format.h"

namespace twinrun::diff {
namespace {

using absl::StrCat;
using v1::MeasuredValue;
using Kind = Finding::Kind;

// One nudged run is only a sample of what rounding can do, and a distance is an estimate.
constexpr double kMargin = 16;
// A tensor that needs a wider band than this cannot be vouched for.
constexpr double kWidest = 0.01;
// Long after the sides have parted, one of them may cross a kink, as of a ReLU, by chance.
constexpr int64_t kSureSteps = 2;

// By name. Those of one name in one step are pooled.
using Tensors = std::map<std::string, Sketch>;
using Step = std::map<MeasuredValue::Role, Tensors>;

// A's and B's, and then those of their nudged runs.
template <typename T>
using Four = std::array<T, 4>;

constexpr std::pair<MeasuredValue::Role, v1::Component> kRoles[] = {
    {MeasuredValue::ROLE_LOSS, v1::LOSS},           {MeasuredValue::ROLE_GRADIENT, v1::GRADIENT},
    {MeasuredValue::ROLE_PARAMETER, v1::PARAMETER}, {MeasuredValue::ROLE_BUFFER, v1::BUFFER},
    {MeasuredValue::ROLE_OPTIMIZER, v1::OPTIMIZER}, {MeasuredValue::ROLE_OUTPUT, v1::EVALUATION},
    {MeasuredValue::ROLE_SAVED, v1::OUTPUT}};

Step Read(std::list<ValueFile>& files, int64_t step) {
  Step values;
  for (ValueFile& file : files) {
    while (const std::optional<v1::ValueLine> line = file.Next(step)) {
      for (const MeasuredValue& value : line->values())
        values[value.role()][file.site(value.site()).name()].Add(Sketch::Parse(value.sketch()));
    }
  }
  return values;
}

struct Gap {
  std::string name;
  double error = 0;
  double allowed = 1;
  double count = 0;

  double share() const { return error / allowed; }
};

Gap GapOf(const std::string& name, const Four<Sketch>& sketches) {
  const double noise = std::max(
      {kFloat32Epsilon, Distance(sketches[0], sketches[2]), Distance(sketches[1], sketches[3])});
  return {name, Distance(sketches[0], sketches[1]), kMargin * noise, sketches[1].count};
}

// Pairs tensors by name and size. The rest, which may have been renamed or regrouped, are pooled.
std::vector<Gap> Gaps(Four<Tensors> runs, MeasuredValue::Role role, Findings& findings) {
  std::vector<Gap> gaps;
  for (const auto& [name, second] : Tensors(runs[1])) {
    if (!runs[0].contains(name) || runs[0][name].count != second.count) continue;
    gaps.push_back(GapOf(name, {runs[0][name], second, runs[2][name], runs[3][name]}));
    for (Tensors& run : runs) run.erase(name);
  }
  if (runs[0].empty() && runs[1].empty()) return gaps;
  Four<Sketch> pools = {};
  for (size_t run = 0; run < runs.size(); ++run) {
    for (const Sketch& sketch : std::views::values(runs[run])) pools[run].Add(sketch);
  }
  const std::string& name = runs[runs[1].empty() ? 0 : 1].begin()->first;
  // Two optimizers may keep the same history in other forms, and a side may just report more.
  const bool must_agree =
      (role == MeasuredValue::ROLE_PARAMETER || role == MeasuredValue::ROLE_OUTPUT) &&
      pools[0].count > 0 && pools[1].count > 0;
  if (must_agree || (role != MeasuredValue::ROLE_OPTIMIZER && pools[0].count == pools[1].count)) {
    gaps.push_back(GapOf(name, pools));
  } else {
    findings.not_compared.insert(StrCat(name, ", which has no counterpart on the other side"));
  }
  return gaps;
}

Finding Beyond(const Gap& gap, int64_t step, v1::Component component, int64_t first_step) {
  Finding finding = MakeFinding(Kind::kKnown, step, component, gap.name);
  finding.error = gap.error;
  finding.allowed = gap.allowed;
  finding.places[1].set_kind(v1::Cause::KIND_OTHER_COMPUTATION);
  finding.places[1].set_summary(
      IsInTraining(finding.divergence)
          ? "the sides compute other values in this step, or are given other data or weights"
          : "the training agrees, so it comes from how the script evaluates or saves");
  const bool is_metric =
      (component == v1::EVALUATION && gap.count == 1) || gap.name.ends_with(" (whole numbers)");
  if (is_metric || (IsInTraining(finding.divergence) && step > first_step + kSureSteps)) {
    finding.kind = Kind::kDoubt;
    finding.divergence.set_detail("it jumps, as it also would if rounding had tipped a tie");
  }
  return finding;
}

void CompareStep(Four<Step> runs, int64_t step, int64_t first_step, Findings& findings) {
  Gap nearest;
  double vouched = 0;
  double unsure = 0;
  for (const auto& [role, component] : kRoles) {
    Gap worst;
    for (const Gap& gap :
         Gaps({runs[0][role], runs[1][role], runs[2][role], runs[3][role]}, role, findings)) {
      const bool is_wide = gap.allowed > kWidest && gap.error > 0;
      const bool learns = component == v1::PARAMETER || component == v1::GRADIENT;
      if (learns) (is_wide ? unsure : vouched) += gap.count;
      if (is_wide && gap.share() <= 1 && component != v1::OPTIMIZER)
        findings.not_compared.insert(StrCat(gap.name, ", which rounding alone moves too far"));
      findings.tensors += is_wide ? 0 : 1;
      if (gap.share() >= worst.share()) worst = gap;
    }
    if (worst.share() > 1) findings.Add(Beyond(worst, step, component, first_step));
    if (!worst.name.empty() && worst.share() >= nearest.share()) nearest = worst;
  }
  if (!nearest.name.empty())
    findings.steps.push_back(MakePoint(step, nearest.name, nearest.error, nearest.allowed));
  if (step > 0 && unsure >= vouched) {
    findings.Add(MakeFinding(Kind::kDoubt, step, v1::PARAMETER, "the state",
                             unsure > 0 ? "rounding alone moves it too far for anything to be told"
                                        : "the sides have no weights in common to measure"));
  }
}

Finding Doubt(const v1::Divergence& first_bits, const std::string& why) {
  Finding finding = MakeFinding(Kind::kDoubt, first_bits.step(), first_bits.component(),
                                first_bits.name().empty() ? "a result" : first_bits.name(), why);
  finding.divergence.set_file(first_bits.file());
  return finding;
}

}  // namespace

std::optional<Finding> WhyNotNudged(const Both<const v1::Run*>& typed,
                                    const v1::Divergence& first_bits) {
  if (!first_bits.file().empty())
    return Doubt(first_bits, "for TensorFlow and JAX, the values in files are not measured");
  for (const v1::Run* run : typed) {
    if (IsTorch(FrameworkOf(run->outcome().fingerprint())))
      return Doubt(first_bits, "the rounding of torch is not measured against another framework's");
    if (FindObservation(run->outcome(), v1::Observation::KIND_CALLBACK_ADDED) != nullptr)
      return Doubt(first_bits, "the weights cannot be nudged inside a compiled loop over steps");
  }
  return std::nullopt;
}

Findings CompareWithNudged(const Both<const v1::Run*>& plain, const Both<const v1::Run*>& nudged,
                           const v1::Divergence& first_bits, const AuditContext& context) {
  Findings findings;
  findings.not_compared.insert("files other than saved tensors");
  Four<std::list<ValueFile>> files;
  int64_t steps = INT64_MAX;
  for (size_t index = 0; index < files.size(); ++index) {
    const v1::Run& run = *(index < 2 ? plain : nudged)[index % 2];
    const ValuesSummary summary = SummariseValues(run, context);
    if (!summary.is_whole || summary.epsilon > kFloat32Epsilon) {
      findings.Add(Doubt(first_bits, summary.is_whole
                                         ? "a side computes in 16 bits or on a GPU, where a nudge "
                                           "does not show what rounding can do"
                                         : "a process did not end its measurements"));
      return findings;
    }
    files[index] = OpenValueFiles(run, trace::kValuesSuffix, context);
    steps = std::min(steps, run.steps());
  }
  for (int64_t step = 0; step <= steps && !findings.first; ++step) {
    CompareStep(
        {Read(files[0], step), Read(files[1], step), Read(files[2], step), Read(files[3], step)},
        step, first_bits.step(), findings);
  }
  if (plain[0]->steps() > steps || plain[1]->steps() > steps) {
    // A nudged run that ends sooner, as by early stopping, shows that rounding can do that too.
    const bool is_sure =
        plain[0]->steps() == nudged[0]->steps() && plain[1]->steps() == nudged[1]->steps();
    Finding finding = MakeFinding(is_sure ? Kind::kKnown : Kind::kDoubt, steps + 1, v1::STEP_COUNT,
                                  "the number of steps", StrCat("a run ends after ", steps));
    finding.places[1].set_kind(v1::Cause::KIND_OTHER_COMPUTATION);
    finding.places[1].set_summary(
        StrCat("one side ends after step ", steps, ", and the other trains on"));
    findings.Add(std::move(finding));
  }
  if (std::ranges::none_of(findings.steps,
                           [](const v1::ErrorPoint& point) { return point.error() > 0; })) {
    findings.Add(Doubt(
        first_bits,
        "nothing that can be measured differs, so it may be an order or a value of another kind"));
  }
  return findings;
}

}  // namespace twinrun::diff
