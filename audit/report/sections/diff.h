// Lays out what a diff found.

#ifndef AUDIT_REPORT_SECTIONS_DIFF_H_
#define AUDIT_REPORT_SECTIONS_DIFF_H_

#include "audit/report/outline.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

// For the terminal. It adds nothing unless the report is a diff's.
void AddDiff(const v1::Report& report, Outline& page);

// For a page: the same, with both sides' source and the plots.
void AddDiffSections(const v1::Report& report, Document& document);

}  // namespace twinrun

#endif  // AUDIT_REPORT_SECTIONS_DIFF_H_
