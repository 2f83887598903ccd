#include "audit/report/sections/seeds.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "audit/kinds/seeds/sentences.h"
#include "audit/report/plots/seed_plots.h"
#include "audit/report/sections/findings.h"
#include "audit/statistics/statistics.h"
#include "platform/enum_word.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;
using absl::StrFormat;
using Rows = std::vector<std::vector<std::string>>;

constexpr int kCurveColumns = 5;

std::string Range(const v1::Interval& interval, double noise) {
  return StrCat(Figure(interval.low(), noise), " to ", Figure(interval.high(), noise));
}

std::string Twice(const v1::VariantResult& variant) {
  if (!variant.has_repeated_seed()) return "-";
  const v1::RepeatedSeed& twice = variant.repeated_seed();
  if (twice.identical() && twice.gap() == 0) return "same bits";
  return twice.has_gap() ? StrFormat("%.2g apart", twice.gap()) : "differs";
}

Rows Spreads(const v1::SeedStudy& study) {
  Rows rows = {
      {"variant", "seeds", "mean", "95% interval", "sd", "median", "IQM", "one seed twice"}};
  for (const v1::VariantResult& variant : study.variants()) {
    const auto counted = std::ranges::count(variant.results(), v1::SeedResult::STATUS_COUNTED,
                                            &v1::SeedResult::status);
    const std::string seeds =
        StrCat(counted, counted == study.seeds() ? "" : StrCat(" of ", study.seeds()));
    const v1::Spread& spread = variant.spread();
    const double sd = spread.standard_deviation();
    if (variant.has_spread()) {
      rows.push_back({variant.name(), seeds, Figure(spread.mean(), sd),
                      Range(spread.mean_interval(), sd), StrFormat("%.2g", sd),
                      Figure(spread.median(), sd), Figure(spread.interquartile_mean(), sd),
                      Twice(variant)});
    } else {
      rows.push_back({variant.name(), seeds, "-", "-", "-", "-", "-", Twice(variant)});
    }
  }
  return rows;
}

// A few points of each curve, at the steps of the longest.
Rows Curves(const v1::SeedStudy& study) {
  const bool logged = std::ranges::any_of(
      study.variants(), [](const v1::VariantResult& one) { return one.metric_curve_size() > 1; });
  const auto curve_of = [&](const v1::VariantResult& one) -> const auto& {
    return logged ? one.metric_curve() : one.loss_curve();
  };
  const auto& longest =
      curve_of(*std::ranges::max_element(study.variants(), {}, [&](const auto& one) {
        return curve_of(one).empty() ? 0 : curve_of(one).rbegin()->step();
      }));
  if (longest.size() < 2) return {};
  std::set<int64_t> steps;
  for (int i = 0; i < kCurveColumns; ++i)
    steps.insert(longest[(longest.size() - 1) * i / (kCurveColumns - 1)].step());
  Rows rows = {{StrCat(logged ? study.metric() : "loss", " at step")}};
  for (const int64_t step : steps) rows[0].push_back(StrCat(step));
  for (const v1::VariantResult& variant : study.variants()) {
    const auto& curve = curve_of(variant);
    rows.push_back({variant.name()});
    for (const int64_t step : steps) {
      const auto point = std::ranges::lower_bound(curve, step, {}, &v1::CurvePoint::step);
      if (point == curve.end() || !point->has_band()) {
        rows.back().emplace_back("-");
        continue;
      }
      const double reach = point->band().high() - point->mean();
      rows.back().push_back(StrFormat("%s ±%.2g", Figure(point->mean(), reach), reach));
    }
  }
  return rows;
}

void AddEffect(const v1::SeedStudy& study, const v1::VariantComparison& comparison, Outline& page) {
  page.Row("comparison", study.comparisons_size() > 1 || !study.answered()
                             ? comparison.sentence()
                             : StrCat(comparison.variant(), " against ", comparison.against()));
  if (!comparison.has_effect()) return;
  const v1::Effect& effect = comparison.effect();
  const double reach = effect.interval().high() - effect.difference();
  page.Row(
      "  difference",
      StrCat(Figure(effect.difference(), reach),
             effect.has_interval() ? StrCat(" (95% interval ", Range(effect.interval(), reach), ")")
                                   : "",
             ", ", PValue(effect.adjusted_p_value()),
             study.comparisons_size() > 1 ? " after Holm's correction" : ""));
  page.Row("  effect size",
           StrFormat("%sa run of %s beats one of %s %.0f%% of the time, and on %d of %d seeds",
                     effect.has_effect_size()
                         ? StrFormat("%.2f standard deviations; ", std::abs(effect.effect_size()))
                         : "",
                     comparison.variant(), comparison.against(),
                     100 * effect.probability_of_improvement(), effect.wins(), effect.pairs()));
  if (effect.has_spread_p_value()) {
    page.Row("  spread", StrFormat("%.2g times as wide, which %s (%s)", effect.spread_ratio(),
                                   effect.spread_p_value() < kSignificance ? "is more than chance"
                                                                           : "may be chance",
                                   PValue(effect.spread_p_value())));
  }
  if (comparison.outcome() != v1::VariantComparison::OUTCOME_NOT_DISTINGUISHABLE ||
      effect.difference() == 0) {
    return;
  }
  page.Row("  to settle it",
           effect.seeds_needed() == 0
               ? "a difference this small would take over a million seeds"
               : StrCat("a difference of this size takes about ", effect.seeds_needed(), " seeds"));
}

void AddOddRuns(const v1::SeedStudy& study, Outline& page) {
  for (const bool counted : {false, true}) {
    std::string_view label = counted ? "counted" : "not counted";
    for (const v1::VariantResult& variant : study.variants()) {
      // The seeds, by what became of them.
      std::map<std::string, std::vector<uint32_t>> seeds;
      for (const v1::SeedResult& result : variant.results()) {
        const bool not_run = result.status() == v1::SeedResult::STATUS_NOT_RUN;
        if ((result.status() == v1::SeedResult::STATUS_COUNTED) != counted) continue;
        if (not_run || !result.detail().empty())
          seeds[not_run ? "not run" : result.detail()].push_back(result.seed());
      }
      for (const auto& [what, which] : seeds) {
        page.Row(std::exchange(label, ""),
                 StrCat(variant.name(), which.size() > 1 ? ", seeds " : ", seed ",
                        absl::StrJoin(which, ", "), ": ", what));
      }
    }
  }
}

std::string Calls(const v1::SeedStudy& study, bool varied) {
  // A helper such as set_seed makes several calls for one line.
  std::map<std::pair<std::string, int>, std::vector<std::string>> by_line;
  for (const v1::SeedingCall& call : study.seeding_calls()) {
    if (call.varied() == varied) by_line[{call.file(), call.line()}].push_back(call.call());
  }
  return absl::StrJoin(by_line, "; ", [](std::string* out, const auto& line) {
    absl::StrAppend(out, absl::StrJoin(line.second, ", "), " at ", line.first.first, ":",
                    line.first.second);
  });
}

void AddMetric(const v1::SeedStudy& study, Outline& page) {
  page.Row("metric", StrCat(study.metric(), ": ", study.metric_source(),
                            study.direction() == v1::DIRECTION_LOWER    ? "; lower is better"
                            : study.direction() == v1::DIRECTION_HIGHER ? "; higher is better"
                                                                        : ""));
}

void AddSeeding(const v1::SeedStudy& study, Outline& page) {
  AddOddRuns(study, page);
  page.Row("seeds varied", Calls(study, true));
  page.Row("stayed fixed", Calls(study, false));
}

}  // namespace

void AddSeedStudy(const v1::SeedStudy& study, Outline& page) {
  if (std::ranges::any_of(study.variants(), &v1::VariantResult::has_spread)) {
    AddMetric(study, page);
    page.Table(Spreads(study));
    if (const Rows curves = Curves(study); !curves.empty()) page.Table(curves);
    for (const v1::VariantComparison& one : study.comparisons()) AddEffect(study, one, page);
  }
  AddSeeding(study, page);
}

void AddSeedSections(const v1::Report& report, Document& document) {
  const v1::SeedStudy& study = report.seeds();
  if (std::ranges::any_of(study.variants(), &v1::VariantResult::has_spread)) {
    Outline& compared = document.Add("Against the noise between seeds");
    for (const v1::VariantComparison& one : study.comparisons()) AddEffect(study, one, compared);
    AddDifferencePlot(study, compared);
    Outline& spread = document.Add("Spread across seeds");
    AddMetric(study, spread);
    AddSpreadPlot(study, spread);
    spread.Table(Spreads(study));
    AddCurvePlots(study, document.Add("Over training"));
  }
  Outline& seeding = document.Add("Seeds");
  AddRunToRun(report, seeding);
  AddSeeding(study, seeding);
  Rows rows = {{"variant", "arguments", "seed", study.metric(), "status", "detail"}};
  for (const v1::VariantResult& variant : study.variants()) {
    for (const v1::SeedResult& result : variant.results()) {
      rows.push_back({variant.name(), ShellWords({variant.args().begin(), variant.args().end()}),
                      StrCat(result.seed()),
                      result.has_value() ? StrFormat("%.9g", result.value()) : "",
                      EnumWord(result.status()), result.detail()});
    }
  }
  document.AddFolded("Every result").Table(rows);
}

}  // namespace twinrun
