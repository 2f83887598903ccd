// Turns what was noticed in a job's runs into parts of its report.

#ifndef AUDIT_VERDICT_OBSERVATIONS_H_
#define AUDIT_VERDICT_OBSERVATIONS_H_

#include <string>
#include <vector>

#include "twinrun/v1/job.pb.h"

namespace twinrun {

// The whole deterministic profile.
std::vector<v1::Setting> AllSettings();

// Returns a name such as "NumPy's seed" or "deterministic algorithms".
std::string SettingName(v1::Setting setting, const v1::Fingerprint& fingerprint);

// Some settings are torch's alone, and XLA's does nothing on a CPU.
bool HasEffect(v1::Setting setting, const v1::Fingerprint& fingerprint);

// It is empty if the report has no run yet.
inline const v1::Fingerprint& FirstFingerprint(const v1::Report& report) {
  return report.runs().empty() ? v1::Fingerprint::default_instance() : report.runs(0).fingerprint();
}

// Adds the profile's use, what was skipped, and warnings.
void ReportObservations(const v1::Job& job, v1::Report& report);

// Returns a text such as "the script draws from NumPy's global generator and never seeds it". It is
// empty if the script did not rely on the profile's seeds.
std::string UnseededDraws(const v1::Job& job);

}  // namespace twinrun

#endif  // AUDIT_VERDICT_OBSERVATIONS_H_
