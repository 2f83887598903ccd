// The rows of a report that give a diagnosis.

#ifndef AUDIT_REPORT_SECTIONS_DIAGNOSIS_H_
#define AUDIT_REPORT_SECTIONS_DIAGNOSIS_H_

#include "audit/report/outline.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

void AddDiagnosis(const v1::Diagnosis& diagnosis, const v1::Fingerprint& fingerprint,
                  Outline& page);

}  // namespace twinrun

#endif  // AUDIT_REPORT_SECTIONS_DIAGNOSIS_H_
