// Lays a report out for a terminal.

#ifndef AUDIT_TEXT_REPORT_H_
#define AUDIT_TEXT_REPORT_H_

#include <string>

#include "audit/text_page.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

// Nothing that came from the user's script or files can move the cursor or set a colour.
std::string TextReport(const v1::Report& report, const TextStyle& style);

// "input args[0]", "gradient of Net.fc.weight and 3 more".
std::string WhatDiffers(const v1::Divergence& divergence);

}  // namespace twinrun

#endif  // AUDIT_TEXT_REPORT_H_
