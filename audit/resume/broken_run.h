// Compares a run that was killed and started again with the unbroken one.

#ifndef AUDIT_RESUME_BROKEN_RUN_H_
#define AUDIT_RESUME_BROKEN_RUN_H_

#include <vector>

#include "audit/audit.h"
#include "audit/run_comparison.h"

namespace twinrun {

struct BrokenRun {
  v1::Restart restart;
  // Its parts as one.
  v1::RunSummary summary;
  Comparison comparison;
  // It differs before the kill, so the script does not repeat even when it is left alone.
  bool unrepeatable = false;
};

// Both have ended, and `unbroken` as it should.
BrokenRun CompareBrokenRun(const v1::Job& job, const EndedRun& unbroken, const v1::Run& broken,
                           const Surroundings& surroundings);

EndedRun ReadEndedRun(const std::vector<std::string>& paths);

}  // namespace twinrun

#endif  // AUDIT_RESUME_BROKEN_RUN_H_
