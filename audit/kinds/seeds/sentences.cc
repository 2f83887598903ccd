#include "audit/kinds/seeds/sentences.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::SeedResult;
using v1::VariantComparison;

// Returns text such as "2 of the 5 runs of fast gave NaN", or an empty string if no run went wrong.
std::string FailedRuns(const v1::SeedStudy& study, const std::string& name) {
  const v1::VariantResult& variant =
      *std::ranges::find(study.variants(), name, &v1::VariantResult::name);
  std::vector<std::string> parts;
  for (const auto& [status, what] : {std::pair(SeedResult::STATUS_NOT_FINITE, "gave NaN"),
                                     std::pair(SeedResult::STATUS_FAILED, "failed"),
                                     std::pair(SeedResult::STATUS_NO_METRIC, "gave no metric")}) {
    const auto count = std::ranges::count(variant.results(), status, &SeedResult::status);
    if (count == 0) continue;
    parts.push_back(StrCat(
        count, parts.empty() ? StrCat(" of the ", study.seeds(), " runs of ", name, " ") : " ",
        what));
  }
  return absl::StrJoin(parts, " and ");
}

std::string FailedRuns(const v1::SeedStudy& study, const std::vector<std::string>& names) {
  std::vector<std::string> parts;
  for (const std::string& name : names) {
    if (std::string part = FailedRuns(study, name); !part.empty()) parts.push_back(std::move(part));
  }
  return absl::StrJoin(parts, ", and ");
}

std::string Finding(const VariantComparison& comparison) {
  const VariantComparison::Outcome outcome = comparison.outcome();
  if (outcome == VariantComparison::OUTCOME_NOT_DISTINGUISHABLE) {
    return StrCat(comparison.variant(), " against ", comparison.against(),
                  " is not distinguishable from seed noise");
  }
  return StrCat(comparison.variant(),
                outcome == VariantComparison::OUTCOME_BETTER  ? " is better than "
                : outcome == VariantComparison::OUTCOME_WORSE ? " is worse than "
                                                              : " cannot be compared with ",
                comparison.against());
}

}  // namespace

std::string PValue(double p) {
  if (p < 1e-4) return "p < 0.0001";
  // Near 0.05, two digits could round p to the wrong side of the threshold.
  return absl::StrFormat("p = %.*g", std::abs(p - 0.05) < 0.001 ? 4 : 2, p);
}

std::string Figure(double value, double noise) {
  if (value == 0 || !(noise > 0) || !std::isfinite(value / noise))
    return absl::StrFormat("%.4g", value);
  const double digits = std::floor(std::log10(std::abs(value))) - std::floor(std::log10(noise)) + 2;
  std::string text =
      absl::StrFormat("%#.*g", static_cast<int>(std::clamp(digits, 2.0, 10.0)), value);
  return std::string(absl::StripSuffix(text, "."));
}

std::string Sentence(const v1::SeedStudy& study, const VariantComparison& comparison, bool alike) {
  const std::string failed =
      FailedRuns(study, std::vector{comparison.variant(), comparison.against()});
  if (!comparison.has_effect()) {
    return StrCat(Finding(comparison), ": ",
                  failed.empty() ? "fewer than two seeds count for both" : failed);
  }
  const v1::Effect& effect = comparison.effect();
  std::string text = StrCat(Finding(comparison), ": ");
  if (effect.difference() == 0) {
    absl::StrAppend(&text, alike ? "the two train exactly alike"
                                 : StrCat("its mean ", study.metric(), " is the same"));
  } else {
    absl::StrAppendFormat(&text, "its %s is %s by %.3g (%s)", study.metric(),
                          effect.difference() < 0 ? "lower" : "higher",
                          std::abs(effect.difference()), PValue(effect.adjusted_p_value()));
  }
  if (effect.has_smallest_effect()) {
    absl::StrAppendFormat(&text, ", and %d seeds can reliably show a difference of %.2g or more",
                          effect.pairs(), effect.smallest_effect());
  }
  return failed.empty() ? text : StrCat(text, "; but ", failed);
}

std::string Answer(const v1::SeedStudy& study) {
  if (study.comparisons_size() == 1) return study.comparisons(0).sentence();
  std::vector<std::string> parts;
  std::vector<std::string> names;
  for (const VariantComparison& one : study.comparisons()) parts.push_back(Finding(one));
  for (const v1::VariantResult& variant : study.variants()) names.push_back(variant.name());
  if (parts.empty()) {
    const v1::Spread& spread = study.variants(0).spread();
    parts.push_back(absl::StrFormat("over %d seeds, the %s is %s with a standard deviation of %.2g",
                                    spread.count(), study.metric(),
                                    Figure(spread.mean(), spread.standard_deviation()),
                                    spread.standard_deviation()));
  }
  if (std::string failed = FailedRuns(study, names); !failed.empty())
    parts.push_back(std::move(failed));
  return absl::StrJoin(parts, "; ");
}

}  // namespace twinrun
