// The parts of a report that describe a record and its rechecks. They add nothing for other jobs.

#ifndef AUDIT_REPORT_SECTIONS_RECORD_H_
#define AUDIT_REPORT_SECTIONS_RECORD_H_

#include "audit/report/outline.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

// Says what the mismatch that the report gives points to.
void AddMismatch(const v1::Report& report, Outline& page);
// A few rows each: what the last recheck covered, and what the record holds.
void AddRechecks(const v1::Report& report, Outline& page);
void AddRecord(const v1::Record& record, Outline& page);

// The same in full, as sections of a page.
void AddRecordSections(const v1::Report& report, Document& document);

}  // namespace twinrun

#endif  // AUDIT_REPORT_SECTIONS_RECORD_H_
