// Lays a report out for a terminal.

#ifndef AUDIT_TEXT_REPORT_H_
#define AUDIT_TEXT_REPORT_H_

#include <string>

#include "twinrun/v1/report.pb.h"

namespace twinrun {

struct TextStyle {
  bool colour = false;
  // Lines are wrapped to fit. 0 leaves them whole.
  size_t width = 0;
};

// Nothing that came from the user's script or files can move the cursor or set a colour.
std::string TextReport(const v1::Report& report, const TextStyle& style);

}  // namespace twinrun

#endif  // AUDIT_TEXT_REPORT_H_
