// Gives a run its job's secrets, and learns all that must be hidden in what the run reports.

#ifndef WORKER_OUTPUT_RUN_SECRETS_H_
#define WORKER_OUTPUT_RUN_SECRETS_H_

#include "absl/status/status.h"
#include "platform/secrets.h"
#include "twinrun/v1/snapshot.pb.h"
#include "twinrun/v1/worker_service.pb.h"
#include "worker/process/process.h"

namespace twinrun {

// Replaces the marks in the command and variables with the plan's secrets, and adds those to
// `secrets`. It fails if some are missing.
absl::Status RestoreSecrets(v1::Assignment& assignment, Secrets& secrets);

// Adds the secrets in the run's variables and in the small files of settings that it can read:
// those that stay in place in the job's folder, and the usual ones in the home.
void LearnInherited(const Environment& environment, const v1::Job& job,
                    const v1::Snapshot& snapshot, Secrets& secrets);

}  // namespace twinrun

#endif  // WORKER_OUTPUT_RUN_SECRETS_H_
