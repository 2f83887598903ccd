// Lets twins show an early difference early, however long the script is.
//
// Twins cannot take turns on one machine, since each may need all of its GPU memory. So they are
// cut short at first, and start again if they match. In the first look both stop after a few steps.
// In the second only the first twin is cut short, after some minutes, and it starts again once the
// second has got as far. A script that ends within a look pays nothing for it.

#ifndef AUDIT_PLANNING_LOOKS_H_
#define AUDIT_PLANNING_LOOKS_H_

#include <vector>

#include "absl/time/time.h"
#include "audit/audit.h"

namespace twinrun {

// Returns the twins' plans with the limits of the first look, unless the job has no use for one.
std::vector<v1::RunPlan> WithFirstLook(const v1::Job& job, std::vector<v1::RunPlan> twins);

// Whether the twin was cut short by a look, or started again after one.
bool OutlastsLook(const v1::Run& twin);

// In these two, `twins` holds only the job's twins. The first stops a look whose time is up.
void StopLookOnTime(const v1::Job& twins, absl::Time now, Actions& actions);

// Returns the new plans of the twins that must start again, given their report so far. A final
// report is a verdict only if there are none.
std::vector<v1::RunPlan> PlansAfterLook(const v1::Job& twins, const v1::Report& report);

}  // namespace twinrun

#endif  // AUDIT_PLANNING_LOOKS_H_
