// What one run of a seeds audit gave.

#ifndef AUDIT_KINDS_SEEDS_SAMPLE_H_
#define AUDIT_KINDS_SEEDS_SAMPLE_H_

#include <string>

#include "audit/audit.h"
#include "audit/kinds/seeds/curve.h"

namespace twinrun {

struct Sample {
  // The status is never STATUS_SAME_BITS, which only a comparison of two samples can tell.
  v1::SeedResult result;
  // Set if the run failed, was cancelled, or has no metric.
  v1::Obstacle obstacle;
  v1::RunSummary summary;
  // Equal for runs that had the same loss at every step.
  std::string identity;
  Curve losses;
  Curve logged;
};

// The run must have ended.
Sample TakeSample(const v1::Job& job, const v1::Run& run, const AuditContext& context);

// Returns text such as "the mean over the last tenth of the steps".
std::string DescribeMetricSource(const v1::JobSpec& spec);

}  // namespace twinrun

#endif  // AUDIT_KINDS_SEEDS_SAMPLE_H_
