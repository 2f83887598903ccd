// The rows of a report that say what two runs were given differently.

#ifndef AUDIT_REPORT_SECTIONS_CHANGES_H_
#define AUDIT_REPORT_SECTIONS_CHANGES_H_

#include "audit/report/outline.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

// Adds rows for the first few differences in the fingerprints, by kind, and then in the code.
void AddChanges(const v1::Report& report, Outline& page);
// Adds sections with all the differences.
void AddChangeSections(const v1::Report& report, Document& document);

}  // namespace twinrun

#endif  // AUDIT_REPORT_SECTIONS_CHANGES_H_
