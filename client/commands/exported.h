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

// Puts the bag at the path, whole or not at all. `bag` is in a folder of its own beside that path.
absl::Status PlaceExport(const fs::path& bag, const fs::path& path);

// With no slash at its end.
fs::path PlainPath(const std::string& path);

struct CheckedExport {
  // Of a zip: where it is unpacked.
  std::optional<TemporaryFolder> unpacked;
  fs::path folder;
  bag::Hashes files = {};
  v1::Verification verification = {};
};

// A zip is unpacked under `scratch`, and one that is refused is a problem of the verification.
absl::StatusOr<CheckedExport> CheckExport(const fs::path& path, const std::vector<PublicKey>& keys,
                                          const fs::path& scratch);

}  // namespace twinrun

#endif  // CLIENT_COMMANDS_EXPORTED_H_
