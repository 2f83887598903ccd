// Plots the results of a seeds audit.

#ifndef AUDIT_REPORT_PLOTS_SEED_PLOTS_H_
#define AUDIT_REPORT_PLOTS_SEED_PLOTS_H_

#include "audit/report/outline.h"
#include "twinrun/v1/seeds.pb.h"

namespace twinrun {

// Each seed's result, and each variant's mean with its interval.
void AddSpreadPlot(const v1::SeedStudy& study, Outline& page);
// The same for the differences between variants, seed by seed.
void AddDifferencePlot(const v1::SeedStudy& study, Outline& page);
// Mean curves with their bands.
void AddCurvePlots(const v1::SeedStudy& study, Outline& page);

}  // namespace twinrun

#endif  // AUDIT_REPORT_PLOTS_SEED_PLOTS_H_
