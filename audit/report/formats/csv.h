// Writes CSV, as in RFC 4180, in which no cell can become a formula.

#ifndef AUDIT_REPORT_FORMATS_CSV_H_
#define AUDIT_REPORT_FORMATS_CSV_H_

#include <string>
#include <string_view>

#include "twinrun/v1/report.pb.h"

namespace twinrun {

// Text that a spreadsheet would evaluate gets an apostrophe in front.
std::string CsvText(std::string_view text);
// Writes the fewest digits that parse back to the same double.
std::string CsvNumber(double value);

// Writes one value on each row, with the columns job, section, run, step, field and value.
// Timelines have only the points that the report keeps, and fingerprints are left out.
std::string CsvReport(const v1::Report& report);

}  // namespace twinrun

#endif  // AUDIT_REPORT_FORMATS_CSV_H_
