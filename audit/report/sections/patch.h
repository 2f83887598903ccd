// The part of a report that shows the patch of `check --fix`, or why there is none.

#ifndef AUDIT_REPORT_SECTIONS_PATCH_H_
#define AUDIT_REPORT_SECTIONS_PATCH_H_

#include "audit/report/outline.h"
#include "twinrun/v1/cause.pb.h"

namespace twinrun {

void AddPatch(const v1::Patch& patch, Outline& page);

}  // namespace twinrun

#endif  // AUDIT_REPORT_SECTIONS_PATCH_H_
