// What the probe that recorded a run can do, which decides the experiments that are open.

#ifndef AUDIT_JOB_ABILITIES_H_
#define AUDIT_JOB_ABILITIES_H_

#include <algorithm>

#include "twinrun/v1/run.pb.h"

namespace twinrun {

// Stored runs of the first releases do not describe their probe. There were two then: Python's had
// every ability, and LibTorch's had none.
inline v1::Probe::Language LanguageOf(const v1::Run& run) {
  if (run.outcome().has_probe()) return run.outcome().probe().language();
  return run.outcome().fingerprint().software().python().empty() ? v1::Probe::LANGUAGE_CPP
                                                                 : v1::Probe::LANGUAGE_PYTHON;
}

inline bool HasAbility(const v1::Run& run, v1::Probe::Ability ability) {
  if (!run.outcome().has_probe()) return LanguageOf(run) == v1::Probe::LANGUAGE_PYTHON;
  return std::ranges::count(run.outcome().probe().abilities(), ability) > 0;
}

}  // namespace twinrun

#endif  // AUDIT_JOB_ABILITIES_H_
