// Words the cause and the fix for an operator that has no deterministic implementation.

#ifndef AUDIT_VERDICT_REFUSED_OPERATOR_H_
#define AUDIT_VERDICT_REFUSED_OPERATOR_H_

#include <string_view>

#include "twinrun/v1/cause.pb.h"

namespace twinrun {

// `kernel` is the name that torch's message gives.
v1::Cause RefusedOperator(std::string_view kernel, std::string_view file, int line);

}  // namespace twinrun

#endif  // AUDIT_VERDICT_REFUSED_OPERATOR_H_
