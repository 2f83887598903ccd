// Turns the origin of a difference into a line on each side, and into words.

#ifndef AUDIT_KINDS_DIFF_PLACES_H_
#define AUDIT_KINDS_DIFF_PLACES_H_

#include "audit/audit.h"
#include "audit/kinds/diff/origin.h"

namespace twinrun::diff {

// A's place, and then B's, which has the cause's kind and wording too.
//
// An operator's own line may be the same on both sides. A line that only its side has is preferred
// then, if it made the operator's module or a view that the operator read.
Both<v1::Cause> PlacesOf(const Origin& origin, const Finding& finding,
                         const Both<OperatorGraph>& graphs, const v1::Job& job,
                         const AuditContext& context);

v1::Cause PlaceOf(const Node& node);

}  // namespace twinrun::diff

#endif  // AUDIT_KINDS_DIFF_PLACES_H_
