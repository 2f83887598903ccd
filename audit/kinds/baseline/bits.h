// Reduces a run to a few digests, which stay the same when its tensors are renamed.
//
// baseline.proto defines them. Stored baselines depend on every detail, so a change to them, or to
// what a trace records, needs a new version of the baseline format.

#ifndef AUDIT_KINDS_BASELINE_BITS_H_
#define AUDIT_KINDS_BASELINE_BITS_H_

#include <string>
#include <vector>

#include "audit/compare/trace_scan.h"
#include "twinrun/v1/baseline.pb.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

struct RunBits {
  // Only its streams and outputs are set.
  v1::BaselineEntry entry;
  v1::Coverage coverage;
};

// The traces may be cut short. Outputs are taken only if the run went to the script's end.
RunBits DigestRun(const std::vector<TraceSummary>& traces, const v1::JobSpec& spec);

// The key of a component in Mark.parts.
std::string PartName(v1::Component component);

}  // namespace twinrun

#endif  // AUDIT_KINDS_BASELINE_BITS_H_
