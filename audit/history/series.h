// Pages of a stored run's losses and logged metrics.

#ifndef AUDIT_HISTORY_SERIES_H_
#define AUDIT_HISTORY_SERIES_H_

#include <cstdint>
#include <vector>

#include "audit/history/stored_runs.h"
#include "twinrun/v1/timeline.pb.h"

namespace twinrun {

struct SeriesPage {
  std::vector<v1::Series> series;
  // The first step of the next page, or 0 on the last page.
  int64_t next_step = 0;
};

// `report` is the job's, and gives the step that a killed run resumed from. A page ends with the
// step that brings it to `size` values.
SeriesPage ReadSeries(const v1::Run& run, const v1::Report& report, int64_t first_step, size_t size,
                      const AuditContext& context);

}  // namespace twinrun

#endif  // AUDIT_HISTORY_SERIES_H_
