// Any bytes must be safe to read as a pickle of torch's, and as a file of weights.

#include <fcntl.h>

#include "absl/log/check.h"
#include "audit/evidence/weights_files.h"
#include "tests/fuzz/scratch.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const std::string_view input(data, size);
  twinrun::PickledTensors(input).IgnoreError();

  const twinrun::fs::path path = twinrun::testonly::Scratch() / "fuzzed.weights";
  CHECK_OK(
      twinrun::WriteAt(*twinrun::OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC), path, 0, input));
  twinrun::WeightsFiles files;
  if (!files.Add(path).ok()) return 0;
  twinrun::Sha256 sha256;
  for (const auto& [name, tensor] : files.tensors()) files.Digest(name, sha256).IgnoreError();
  return 0;
}
