// The rules of a seeds audit's spec, and the runs that it stands for.

#ifndef AUDIT_KINDS_SEEDS_PLAN_H_
#define AUDIT_KINDS_SEEDS_PLAN_H_

#include <string>

#include "absl/status/status.h"
#include "twinrun/v1/run.pb.h"
#include "twinrun/v1/spec.pb.h"

namespace twinrun {

// The part of CompleteSpec for the fields from `seeds` to `keep_seed`.
absl::Status CompleteSeedsSpec(v1::JobSpec& spec);

// What reports call the metric.
std::string MetricName(const v1::JobSpec& spec);

// Whether the spec passes the seed on itself, through "{seed}".
bool HasSeedPlaceholder(const v1::JobSpec& spec);

// Plans a variant's run with the `index`-th seed, from 0. PlanAgain plans a second run of it.
v1::RunPlan PlanSeed(const v1::JobSpec& spec, const v1::Variant& variant, int index);
v1::RunPlan PlanAgain(v1::RunPlan plan);

}  // namespace twinrun

#endif  // AUDIT_KINDS_SEEDS_PLAN_H_
