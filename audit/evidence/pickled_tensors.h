// Finds the tensors in the pickle that torch.save writes. It calls nothing that the pickle names.

#ifndef AUDIT_EVIDENCE_PICKLED_TENSORS_H_
#define AUDIT_EVIDENCE_PICKLED_TENSORS_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace twinrun {

// A view of a storage. The offset and the strides are in elements.
struct StoredTensor {
  std::string storage;
  // The type as torch names it, such as "float32".
  std::string dtype;
  int64_t offset = 0;
  std::vector<int64_t> shape = {};
  std::vector<int64_t> strides = {};
  // The byte of the storage at which its elements start.
  int64_t start = 0;

  bool operator==(const StoredTensor&) const = default;
};

// Names each tensor by its keys in nested containers, joined with dots. Any input is safe to read.
absl::StatusOr<std::map<std::string, StoredTensor>> PickledTensors(std::string_view pickle);

}  // namespace twinrun

#endif  // AUDIT_EVIDENCE_PICKLED_TENSORS_H_
