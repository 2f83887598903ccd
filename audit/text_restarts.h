// The rows of a text report that say what each restart lost.

#ifndef AUDIT_TEXT_RESTARTS_H_
#define AUDIT_TEXT_RESTARTS_H_

#include "audit/text_page.h"

namespace twinrun {

void AddRestarts(const v1::Report& report, TextPage& page);

}  // namespace twinrun

#endif  // AUDIT_TEXT_RESTARTS_H_
