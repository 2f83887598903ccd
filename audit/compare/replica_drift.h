// Finds ranks of one run that should hold the same parameters, and come to differ.

#ifndef AUDIT_COMPARE_REPLICA_DRIFT_H_
#define AUDIT_COMPARE_REPLICA_DRIFT_H_

#include <vector>

#include "audit/compare/trace_scan.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

// Reports the first parameter in which a rank differs from the lowest rank, if both started with
// the same parameters. Buffers, such as batch norm's, and shards are allowed to differ.
void ReportDrift(const std::vector<TraceSummary>& traces, v1::Report& report);

}  // namespace twinrun

#endif  // AUDIT_COMPARE_REPLICA_DRIFT_H_
