// Says what the probe that recorded a run can do, which decides what experiments are possible.

#ifndef AUDIT_JOB_ABILITIES_H_
#define AUDIT_JOB_ABILITIES_H_

#include <algorithm>

#include "twinrun/v1/run.pb.h"

namespace twinrun {

// A stored run may not describe its probe. It was then recorded either by Python's, with every
// ability, or by LibTorch's, with none.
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
