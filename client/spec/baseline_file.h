// Reads and writes baseline files.

#ifndef CLIENT_SPEC_BASELINE_FILE_H_
#define CLIENT_SPEC_BASELINE_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "platform/files.h"
#include "twinrun/v1/baseline.pb.h"

namespace twinrun {

// Each error starts with the path, and says what to do.
absl::StatusOr<v1::Baseline> ReadBaselineFile(const fs::path& path);

// Like ReadBaselineFile, but a missing or empty file gives a baseline with no stacks.
absl::StatusOr<v1::Baseline> ReadBaselineToSave(const fs::path& path);

// Adds the entry to the file, replacing any entry of the same stack. `spec` must have been through
// CompleteSpec. Returns a line for the user that says what was done.
absl::StatusOr<std::string> SaveBaselineEntry(const fs::path& path, const v1::JobSpec& spec,
                                              const v1::BaselineEntry& entry);

}  // namespace twinrun

#endif  // CLIENT_SPEC_BASELINE_FILE_H_
