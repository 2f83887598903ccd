// Sums up a run that has ended.

#ifndef AUDIT_VERDICT_RUN_SUMMARY_H_
#define AUDIT_VERDICT_RUN_SUMMARY_H_

#include <vector>

#include "audit/compare/trace_scan.h"
#include "twinrun/v1/report.pb.h"
#include "twinrun/v1/run.pb.h"

namespace twinrun {

v1::RunSummary Summarise(const v1::Run& run, const std::vector<TraceSummary>& traces);

}  // namespace twinrun

#endif  // AUDIT_VERDICT_RUN_SUMMARY_H_
