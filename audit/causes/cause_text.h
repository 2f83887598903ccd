// Words a suspect as a cause, with its fix.

#ifndef AUDIT_CAUSES_CAUSE_TEXT_H_
#define AUDIT_CAUSES_CAUSE_TEXT_H_

#include <string>

#include "audit/causes/origin.h"

namespace twinrun {

// `pin` is the one that takes it away, or null. The evidence is left to the caller.
v1::Cause DescribeCause(const Origin& origin, const v1::Pin* pin);

// For a C++ program, whose causes have operators and no lines.
void RewordForLibTorch(const Origin& origin, v1::Cause& cause);

// Completes "with ...": "that call seeded".
std::string DescribePin(const v1::Pin& pin);

}  // namespace twinrun

#endif  // AUDIT_CAUSES_CAUSE_TEXT_H_
