// Lays a report out for a terminal.

#ifndef AUDIT_REPORT_FORMATS_TEXT_H_
#define AUDIT_REPORT_FORMATS_TEXT_H_

#include <string>

#include "audit/report/outline.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

struct TextStyle {
  bool colour = false;
  // Rows are wrapped to this many columns. 0 leaves them whole.
  size_t width = 0;
  // Whether to end with the command that opens the report. Only a job's own report has one.
  bool names_job = true;
};

// Nothing that came from the user's script or files can move the cursor or set a colour.
std::string TextReport(const v1::Report& report, const TextStyle& style);
// Lays out facts, tables and listings in the same way. It skips the other kinds of part.
std::string TextOf(const Outline& outline, const TextStyle& style);

}  // namespace twinrun

#endif  // AUDIT_REPORT_FORMATS_TEXT_H_
