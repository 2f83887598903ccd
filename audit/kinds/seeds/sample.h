// What one run of a seeds audit gave.

#ifndef AUDIT_KINDS_SEEDS_SAMPLE_H_
#define AUDIT_KINDS_SEEDS_SAMPLE_H_

#include <string>

#include "audit/audit.h"
#include "audit/kinds/seeds/curve.h"

namespace twinrun {

struct Sample {
  // Never STATUS_SAME_BITS, which takes two runs to tell.
  v1::SeedResult result;
  // Set if it failed, was cancelled, or has no metric.
  v1::Obstacle obstacle;
  v1::RunSummary summary;
  // Equal for runs that had the same loss at every step.
  std::string identity;
  Curve losses;
  Curve logged;
};

// The run has ended.
Sample TakeSample(const v1::Job& job, const v1::Run& run, const AuditContext& context);

// "the mean over the last tenth of the steps".
std::string DescribeMetricSource(const v1::JobSpec& spec);

}  // namespace twinrun

#endif  // AUDIT_KINDS_SEEDS_SAMPLE_H_
