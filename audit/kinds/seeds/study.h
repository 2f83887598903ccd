// Sums up the samples of a seeds audit, and words its answer.

#ifndef AUDIT_KINDS_SEEDS_STUDY_H_
#define AUDIT_KINDS_SEEDS_STUDY_H_

#include <optional>
#include <vector>

#include "audit/kinds/seeds/sample.h"

namespace twinrun {

// The runs of one variant.
struct VariantRuns {
  // There is one sample for each seed. It is null until its run has ended.
  std::vector<const Sample*> samples;
  // The outcome of the seed that was run twice, once both runs have ended.
  std::optional<v1::RepeatedSeed> repeated_seed;
};

// Each sample's result, with those that only repeat an earlier seed marked as such.
std::vector<v1::SeedResult> ResultsOf(const v1::JobSpec& spec, const v1::Variant& variant,
                                      const VariantRuns& runs);

// `variants` are in the spec's order. It sets the report's study and headline, adds warnings, and
// if there is no answer sets the obstacle.
void ReportStudy(const v1::Job& job, const std::vector<VariantRuns>& variants, v1::Report& report);

}  // namespace twinrun

#endif  // AUDIT_KINDS_SEEDS_STUDY_H_
