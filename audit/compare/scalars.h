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

// The steps' loss is kLoss, and a metric of that name is "logged_loss". What a framework logs goes
// with the step that has ended, and what `twinrun.log` does with the one under way or next.
void ForEachScalar(const std::string& trace, ScalarVisitor visit);

}  // namespace twinrun

#endif  // AUDIT_COMPARE_SCALARS_H_
