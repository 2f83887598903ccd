// A report as JUnit XML, for CI systems.

#ifndef AUDIT_REPORT_FORMATS_JUNIT_H_
#define AUDIT_REPORT_FORMATS_JUNIT_H_

#include <string>

#include "twinrun/v1/job.pb.h"

namespace twinrun {

// One test case. DIVERGED is a failure, a stack that the baseline lacks is skipped, and any other
// INCONCLUSIVE is an error.
std::string JunitReport(const v1::Job& job, const v1::Report& report);

}  // namespace twinrun

#endif  // AUDIT_REPORT_FORMATS_JUNIT_H_
