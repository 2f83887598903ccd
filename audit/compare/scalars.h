// Reads the losses and logged metrics of a run, step by step.

#ifndef AUDIT_COMPARE_SCALARS_H_
#define AUDIT_COMPARE_SCALARS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "audit/compare/trace_scan.h"

namespace twinrun {

inline constexpr std::string_view kLoss = "loss";

// Returns whether to go on.
using ScalarVisitor = absl::FunctionRef<bool(int64_t step, std::string_view name, double value)>;

// Visits a step's loss as kLoss, and a metric of that name as "logged_loss". A framework's metric
// belongs to the step that has ended, and one from `twinrun.log` to the current or next step.
void ForEachScalar(const std::string& trace, ScalarVisitor visit);

}  // namespace twinrun

#endif  // AUDIT_COMPARE_SCALARS_H_
