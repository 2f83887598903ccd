#include "audit/report/plots/seed_plots.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "audit/kinds/seeds/sentences.h"
#include "audit/report/plots/axis.h"
#include "audit/report/plots/plot.h"

namespace twinrun {
namespace {

using absl::StrCat;

struct Estimate {
  std::string label;
  std::map<uint32_t, double> by_seed;
  double mean;
  std::optional<v1::Interval> interval;
};

std::map<uint32_t, double> CountedValues(const v1::SeedStudy& study, const std::string& name) {
  std::map<uint32_t, double> values;
  for (const v1::VariantResult& variant : study.variants()) {
    for (const v1::SeedResult& result : variant.results()) {
      if (variant.name() == name && result.status() == v1::SeedResult::STATUS_COUNTED)
        values[result.seed()] = result.value();
    }
  }
  return values;
}

// `mark` is a value to draw a line at.
void AddEstimates(const std::string& title, const std::vector<Estimate>& estimates,
                  std::optional<double> mark, Outline& page) {
  if (estimates.empty()) return;
  std::vector<double> all = {mark.value_or(estimates[0].mean)};
  for (const Estimate& estimate : estimates) {
    for (const auto& [seed, value] : estimate.by_seed) all.push_back(value);
    if (estimate.interval)
      all.insert(all.end(), {estimate.interval->low(), estimate.interval->high()});
  }
  std::erase_if(all, [](double value) { return !std::isfinite(value); });
  if (all.empty()) return;
  const Axis axis = Axis::Linear(std::ranges::min(all), std::ranges::max(all));
  Strips strips = {.title = title, .ticks = axis.ticks()};
  if (mark) strips.marks.push_back({axis.Position(*mark), ""});
  for (const Estimate& estimate : estimates) {
    const double reach = estimate.interval ? estimate.interval->high() - estimate.mean : 0;
    Strip& strip = strips.rows.emplace_back(estimate.label, Figure(estimate.mean, reach));
    if (estimate.interval) {
      const double from = axis.Position(estimate.interval->low());
      strip.shapes.push_back({"interval", from, axis.Position(estimate.interval->high()) - from,
                              StrCat("95% interval: ", Figure(estimate.interval->low(), reach),
                                     " to ", Figure(estimate.interval->high(), reach))});
    }
    strip.shapes.push_back({"mean", axis.Position(estimate.mean), 0, "mean: " + strip.summary});
    for (const auto& [seed, value] : estimate.by_seed)
      strip.shapes.push_back(
          {"dot", axis.Position(value), 0, StrCat("seed ", seed, ": ", Figure(value, reach))});
  }
  page.Add(std::move(strips));
}

}  // namespace

void AddSpreadPlot(const v1::SeedStudy& study, Outline& page) {
  std::vector<Estimate> estimates;
  for (const v1::VariantResult& variant : study.variants()) {
    if (!variant.has_spread()) continue;
    estimates.push_back({variant.name(), CountedValues(study, variant.name()),
                         variant.spread().mean(), variant.spread().mean_interval()});
  }
  AddEstimates(StrCat(study.metric(), ", seed by seed"), estimates, std::nullopt, page);
}

void AddDifferencePlot(const v1::SeedStudy& study, Outline& page) {
  std::vector<Estimate> estimates;
  for (const v1::VariantComparison& comparison : study.comparisons()) {
    if (!comparison.has_effect()) continue;
    const v1::Effect& effect = comparison.effect();
    Estimate estimate = {
        StrCat(comparison.variant(), " − ", comparison.against()), {}, effect.difference(), {}};
    if (effect.has_interval()) estimate.interval = effect.interval();
    const std::map<uint32_t, double> others = CountedValues(study, comparison.against());
    for (const auto& [seed, value] : CountedValues(study, comparison.variant())) {
      if (others.contains(seed)) estimate.by_seed[seed] = value - others.at(seed);
    }
    estimates.push_back(std::move(estimate));
  }
  AddEstimates(StrCat("Paired differences in ", study.metric(), ", with a line at 0"), estimates, 0,
               page);
}

void AddCurvePlots(const v1::SeedStudy& study, Outline& page) {
  for (const bool logged : {true, false}) {
    std::vector<PlotCurve> curves;
    for (const v1::VariantResult& variant : study.variants()) {
      const auto& points = logged ? variant.metric_curve() : variant.loss_curve();
      if (points.size() < 2) continue;
      PlotCurve& curve = curves.emplace_back(variant.name());
      for (const v1::CurvePoint& point : points) {
        curve.points.push_back({point.step(), point.mean()});
        if (point.has_band()) curve.points.back().band = {point.band().low(), point.band().high()};
      }
    }
    const std::string title =
        StrCat(logged ? study.metric() : "Loss", ": the mean over seeds, with its 95% band");
    if (auto plot = LayOut(title, curves, {}, Scale::kLinear)) page.Add(*std::move(plot));
  }
}

}  // namespace twinrun
