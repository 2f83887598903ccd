// Finds that a run did not have all of its ranks, or not the GPUs that it was given.

#ifndef AUDIT_VERDICT_MISSING_HARDWARE_H_
#define AUDIT_VERDICT_MISSING_HARDWARE_H_

#include <optional>
#include <vector>

#include "audit/compare/trace_scan.h"
#include "twinrun/v1/job.pb.h"

namespace twinrun {

// The run must have ended.
std::optional<v1::Obstacle> FindMissingHardware(const v1::Job& job, const v1::Run& run,
                                                const std::vector<TraceSummary>& traces);

}  // namespace twinrun

#endif  // AUDIT_VERDICT_MISSING_HARDWARE_H_
