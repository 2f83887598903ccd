// The two sides of a diff: what its spec must say of them, and how each is run.

#ifndef AUDIT_KINDS_DIFF_SIDES_H_
#define AUDIT_KINDS_DIFF_SIDES_H_

#include <string>

#include "absl/status/status.h"
#include "twinrun/v1/job.pb.h"

namespace twinrun::diff {

// Checks the keys of a diff in any spec, and gives side A its default command.
absl::Status CompleteDiffSpec(v1::JobSpec& spec);

// Returns the side's plan, with no name. Once the side has had a run, `first` is that run, and the
// plan asks for the same kind of machine.
v1::RunPlan PlanSide(const v1::Job& job, int side, const v1::Run* first);

// The side's command, with its revision and its hardware if it has its own.
std::string DescribeSide(const v1::Job& job, int side);

}  // namespace twinrun::diff

#endif  // AUDIT_KINDS_DIFF_SIDES_H_
