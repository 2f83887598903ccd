// Reads the curves and the map of differences for a final report, once, so that it opens quickly.

#ifndef AUDIT_TIMELINE_TIMELINES_H_
#define AUDIT_TIMELINE_TIMELINES_H_

#include <map>
#include <string>

#include "audit/audit.h"

namespace twinrun {

// `runs` are by the names that the report has for them.
void AddTimelines(const std::map<std::string, const v1::Run*>& runs, const AuditContext& context,
                  v1::Report& report);
void AddTimelines(const v1::Job& job, const AuditContext& context, v1::Report& report);

}  // namespace twinrun

#endif  // AUDIT_TIMELINE_TIMELINES_H_
