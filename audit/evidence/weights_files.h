// Reads the tensors of files from safetensors or torch.save, with no torch.

#ifndef AUDIT_EVIDENCE_WEIGHTS_FILES_H_
#define AUDIT_EVIDENCE_WEIGHTS_FILES_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "audit/evidence/pickled_tensors.h"
#include "platform/crypto/sha256.h"
#include "platform/files.h"

namespace twinrun {

class WeightsFiles {
 public:
  // The file itself, or the shards in a folder.
  static absl::StatusOr<std::vector<fs::path>> FilesAt(const fs::path& path);

  // INVALID_ARGUMENT if the file is in neither format.
  absl::Status Add(const fs::path& path);

  // Each one's storage is the path of a file.
  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }

  // Adds the tensor's bytes, in row-major order.
  absl::Status Digest(const std::string& name, Sha256& sha256) const;

 private:
  absl::Status AddSafetensors(const fs::path& path);
  absl::Status AddTorchZip(const fs::path& path);
  absl::Status Keep(const std::string& name, StoredTensor tensor);

  std::map<std::string, StoredTensor> tensors_;
  std::vector<TemporaryFolder> unpacked_;
};

}  // namespace twinrun

#endif  // AUDIT_EVIDENCE_WEIGHTS_FILES_H_
