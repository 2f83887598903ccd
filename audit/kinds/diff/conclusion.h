// Writes what a diff has found into its report.

#ifndef AUDIT_KINDS_DIFF_CONCLUSION_H_
#define AUDIT_KINDS_DIFF_CONCLUSION_H_

#include <cstdint>
#include <string>

#include "audit/kinds/diff/finding.h"

namespace twinrun::diff {

// Each of these three sets the verdict and the headline. `trains` is false for inference alone.
void ReportBitwise(bool trains, v1::Report& report);
// `first_bits` is where the real runs first differ.
void ReportRounding(const v1::Divergence& first_bits, bool trains, v1::Report& report);
// A doubt makes it INCONCLUSIVE, and anything else DIFFERENT.
void ReportFinding(const Finding& finding, bool trains, v1::Report& report);

void ReportCoverage(const Findings& findings, v1::Report& report);

// Keeps the point with the largest share of its band in each of up to 400 stretches, and `kept`.
void AddPoints(const std::vector<v1::ErrorPoint>& points, int64_t kept,
               google::protobuf::RepeatedPtrField<v1::ErrorPoint>& thinned);

}  // namespace twinrun::diff

#endif  // AUDIT_KINDS_DIFF_CONCLUSION_H_
