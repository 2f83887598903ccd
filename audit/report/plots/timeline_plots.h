// Plots two runs' losses, the gap between them, and the map of what differs.

#ifndef AUDIT_REPORT_PLOTS_TIMELINE_PLOTS_H_
#define AUDIT_REPORT_PLOTS_TIMELINE_PLOTS_H_

#include "audit/report/outline.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

// Either pointer may be null.
void AddTimelinePlots(const v1::Timeline& timeline, const v1::Divergence* divergence,
                      const v1::Restart* restart, Outline& page);

}  // namespace twinrun

#endif  // AUDIT_REPORT_PLOTS_TIMELINE_PLOTS_H_
