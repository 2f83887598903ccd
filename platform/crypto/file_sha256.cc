#include "platform/crypto/file_sha256.h"

#include <fcntl.h>

#include "absl/status/status_macros.h"
#include "platform/crypto/sha256.h"

namespace twinrun {

absl::StatusOr<std::string> FileSha256(const fs::path& path, absl::FunctionRef<bool()> wanted) {
  constexpr size_t kPieceSize = size_t{1} << 20;
  ABSL_ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY));
  Sha256 digest;
  for (int64_t offset = 0; wanted(); offset += kPieceSize) {
    ABSL_ASSIGN_OR_RETURN(const std::string piece, ReadAt(file, path, offset, kPieceSize));
    digest.Add(piece);
    if (piece.size() < kPieceSize) return digest.Hex();
  }
  return absl::CancelledError("the run is no longer wanted");
}

}  // namespace twinrun
