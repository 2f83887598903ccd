// The rows of a report that say what each restart lost.

#ifndef AUDIT_REPORT_SECTIONS_RESTARTS_H_
#define AUDIT_REPORT_SECTIONS_RESTARTS_H_

#include "audit/report/outline.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

void AddRestarts(const v1::Report& report, Outline& page);
// Adds a section for each restart, with its table of state and its plots.
void AddRestartSections(const v1::Report& report, Document& document);

}  // namespace twinrun

#endif  // AUDIT_REPORT_SECTIONS_RESTARTS_H_
