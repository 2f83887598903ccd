// Adds loss curves and the map of differences to a final report, so showing it reads no traces.

#ifndef AUDIT_TIMELINE_TIMELINES_H_
#define AUDIT_TIMELINE_TIMELINES_H_

#include <map>
#include <string>

#include "audit/audit.h"

namespace twinrun {

// `runs` is keyed by the names that the report uses for them.
void AddTimelines(const std::map<std::string, const v1::Run*>& runs, const AuditContext& context,
                  v1::Report& report);
void AddTimelines(const v1::Job& job, const AuditContext& context, v1::Report& report);

}  // namespace twinrun

#endif  // AUDIT_TIMELINE_TIMELINES_H_
