// Finds out whether twins differ because of a GPU or a machine that one of them ran on.

#ifndef AUDIT_KINDS_CHECK_ELSEWHERE_H_
#define AUDIT_KINDS_CHECK_ELSEWHERE_H_

#include "audit/causes/search_runs.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

// Where the workers offer another device like the twins', runs the job there. It adds a suspect
// device to the report if only runs on that one differ, too often for chance, and returns whether.
bool BlameDevice(SearchRuns& search, v1::Report& report);

}  // namespace twinrun

#endif  // AUDIT_KINDS_CHECK_ELSEWHERE_H_
