// The parts of a report that name causes and fixes.

#ifndef AUDIT_REPORT_SECTIONS_CAUSES_H_
#define AUDIT_REPORT_SECTIONS_CAUSES_H_

#include <string>

#include "audit/report/outline.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

// Adds a few rows for each cause.
void AddCauses(const v1::Report& report, Outline& page);
// These add a section for each cause: one with its source, and one with the operators around it.
void AddCauseSections(const v1::Report& report, Document& document);
void AddTraceSections(const v1::Report& report, Document& document);

// "train.py:31  np.random.default_rng() takes ...".
std::string CauseLine(const v1::Cause& cause);

}  // namespace twinrun

#endif  // AUDIT_REPORT_SECTIONS_CAUSES_H_
