// Adds the SHA-256 of a run's inputs to its fingerprint. They are cached in twinrun's `home`.

#ifndef WORKER_INPUTS_INPUT_DIGESTS_H_
#define WORKER_INPUTS_INPUT_DIGESTS_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "platform/secrets.h"
#include "worker/inputs/file_use.h"

namespace twinrun {

// For the paths that the spec names as data. It fails only with CANCELLED, once `wanted` is false.
absl::Status AddDataDigests(const v1::Job& job, const fs::path& home,
                            absl::FunctionRef<bool()> wanted, v1::Fingerprint& fingerprint);

// For the other files that the run has read.
void AddReadDigests(const v1::Job& job, const FileUse& use, const fs::path& home,
                    const Secrets& secrets, absl::FunctionRef<bool()> wanted,
                    v1::Fingerprint& fingerprint);

}  // namespace twinrun

#endif  // WORKER_INPUTS_INPUT_DIGESTS_H_
