// The rows of a text report that name causes and fixes.

#ifndef AUDIT_TEXT_CAUSES_H_
#define AUDIT_TEXT_CAUSES_H_

#include <string>

#include "audit/text_page.h"

namespace twinrun {

void AddCauses(const v1::Report& report, TextPage& page);

// "train.py:31  np.random.default_rng() takes ...".
std::string CauseLine(const v1::Cause& cause);

}  // namespace twinrun

#endif  // AUDIT_TEXT_CAUSES_H_
