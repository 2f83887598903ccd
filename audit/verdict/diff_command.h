// The `twinrun diff` that tells whether two runs differ only by rounding.

#ifndef AUDIT_VERDICT_DIFF_COMMAND_H_
#define AUDIT_VERDICT_DIFF_COMMAND_H_

#include <string>
#include <string_view>

#include "twinrun/v1/job.pb.h"

namespace twinrun {

// Whether a diff can run the plan again as one of its sides.
bool CanBeSide(const v1::RunPlan& plan);

// Returns the advice to run a diff with these arguments, which are quoted already.
std::string DiffAdvice(std::string_view arguments);

}  // namespace twinrun

#endif  // AUDIT_VERDICT_DIFF_COMMAND_H_
