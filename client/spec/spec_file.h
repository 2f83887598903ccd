// Reads a job spec from YAML or JSON.

#ifndef CLIENT_SPEC_SPEC_FILE_H_
#define CLIENT_SPEC_SPEC_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "platform/files.h"
#include "twinrun/v1/spec.pb.h"

namespace twinrun {

// Each error starts with `name` and the line number.
absl::StatusOr<v1::JobSpec> ParseSpec(const std::string& text, const std::string& name);

absl::StatusOr<v1::JobSpec> ReadSpecFile(const fs::path& path);

}  // namespace twinrun

#endif  // CLIENT_SPEC_SPEC_FILE_H_
