// Words which parts of a script's work matched, and how the deterministic profile bears on it.

#ifndef AUDIT_REPORT_SECTIONS_RESULTS_H_
#define AUDIT_REPORT_SECTIONS_RESULTS_H_

#include "audit/report/outline.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

// Says whether training, evaluation and files matched, and which times were left out.
void AddMatches(const v1::Report& report, Outline& page);
void AddPrinted(const v1::Report& report, Outline& page);
void AddProfile(const v1::Report& report, Outline& page);

}  // namespace twinrun

#endif  // AUDIT_REPORT_SECTIONS_RESULTS_H_
