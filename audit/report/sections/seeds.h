// The rows of a report that give a seeds audit's figures.

#ifndef AUDIT_REPORT_SECTIONS_SEEDS_H_
#define AUDIT_REPORT_SECTIONS_SEEDS_H_

#include "audit/report/outline.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

void AddSeedStudy(const v1::SeedStudy& study, Outline& page);
// Adds the same figures as sections, with plots and every run's result.
void AddSeedSections(const v1::Report& report, Document& document);

}  // namespace twinrun

#endif  // AUDIT_REPORT_SECTIONS_SEEDS_H_
