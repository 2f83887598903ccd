// The SHA-256 of a job's data, with a cache so that unchanged files are read once.

#ifndef WORKER_DATA_DIGEST_H_
#define WORKER_DATA_DIGEST_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "platform/files.h"

namespace twinrun {

// For a file, that of its contents. For a folder, that of the paths and SHA-256s of the files in
// it, with links followed. Gives CANCELLED as soon as `wanted` returns false.
absl::StatusOr<std::string> DataSha256(const fs::path& data, const fs::path& cache_folder,
                                       absl::FunctionRef<bool()> wanted);

}  // namespace twinrun

#endif  // WORKER_DATA_DIGEST_H_
