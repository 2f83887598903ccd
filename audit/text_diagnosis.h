// The rows of a text report that give a diagnosis.

#ifndef AUDIT_TEXT_DIAGNOSIS_H_
#define AUDIT_TEXT_DIAGNOSIS_H_

#include "audit/text_page.h"

namespace twinrun {

void AddDiagnosis(const v1::Diagnosis& diagnosis, TextPage& page);

}  // namespace twinrun

#endif  // AUDIT_TEXT_DIAGNOSIS_H_
