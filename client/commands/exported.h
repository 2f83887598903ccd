// An export on disk, as a folder or as a zip.

#ifndef CLIENT_COMMANDS_EXPORTED_H_
#define CLIENT_COMMANDS_EXPORTED_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "audit/evidence/bag.h"
#include "platform/crypto/signing.h"
#include "twinrun/v1/evidence.pb.h"

namespace twinrun {

bool IsZipName(const fs::path& path);

// Atomically moves or zips the bag to `path`. `bag` must be in a temporary folder beside `path`.
absl::Status MoveExportTo(const fs::path& bag, const fs::path& path);

// Returns the absolute path, with links resolved and no trailing slash.
fs::path PlainPath(const std::string& path);

struct CheckedExport {
  // If the export is a zip, this owns the folder that it was unpacked into.
  std::optional<TemporaryFolder> unpacked;
  fs::path folder;
  bag::Hashes files = {};
  v1::Verification verification = {};
};

// Verifies an export, unpacking a zip under `scratch`. An invalid zip is a problem, not an error.
absl::StatusOr<CheckedExport> CheckExport(const fs::path& path, const std::vector<PublicKey>& keys,
                                          const fs::path& scratch);

}  // namespace twinrun

#endif  // CLIENT_COMMANDS_EXPORTED_H_
