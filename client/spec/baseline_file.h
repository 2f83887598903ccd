// Reads and writes baseline files.

#ifndef CLIENT_SPEC_BASELINE_FILE_H_
#define CLIENT_SPEC_BASELINE_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "platform/files.h"
#include "twinrun/v1/baseline.pb.h"

namespace twinrun {

// Errors start with the path, and end with the way out.
absl::StatusOr<v1::Baseline> ReadBaselineFile(const fs::path& path);

// As that, but a file that is missing or empty gives a baseline with no stack.
absl::StatusOr<v1::Baseline> ReadBaselineToSave(const fs::path& path);

// Adds the entry to the file, or replaces its stack's. The spec is complete. Returns a line that
// says what was done.
absl::StatusOr<std::string> SaveBaselineEntry(const fs::path& path, const v1::JobSpec& spec,
                                              const v1::BaselineEntry& entry);

}  // namespace twinrun

#endif  // CLIENT_SPEC_BASELINE_FILE_H_
