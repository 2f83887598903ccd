// Reads the tensors of files from safetensors or torch.save, with no torch.

#ifndef AUDIT_EVIDENCE_WEIGHTS_FILES_H_
#define AUDIT_EVIDENCE_WEIGHTS_FILES_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "audit/evidence/pickled_tensors.h"
#include "platform/crypto/sha256.h"
#include "platform/files.h"

namespace twinrun {

// Owns the temporary folders that torch's zip files are unpacked into. It is for one thread. A
// failed Add may leave some of that file's tensors in tensors().
class WeightsFiles {
 public:
  // Returns the path itself if it is a file, or the shards in it if it is a folder.
  static absl::StatusOr<std::vector<fs::path>> FilesAt(const fs::path& path);

  // INVALID_ARGUMENT if the file is in neither format.
  absl::Status Add(const fs::path& path);

  // Each tensor's `storage` is the path of the file that holds its bytes.
  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }

  // Adds the tensor's bytes to `sha256`, in row-major order.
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
