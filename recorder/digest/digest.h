// The digest of a tensor: XXH3-128 of its row-major bytes if they fit in one chunk, and otherwise
// the digest of its chunks' digests laid end to end. It is the same for any thread count,
// instruction set and memory layout.

#ifndef RECORDER_DIGEST_DIGEST_H_
#define RECORDER_DIGEST_DIGEST_H_

#include <cstddef>
#include <span>

#include "recorder/digest/instruction_set.h"
#include "recorder/digest/xxh3.h"
#include "recorder/twinrun_recorder.h"

namespace twinrun {

// This size is part of the digest's definition. It fits a CPU's first-level cache when a strided
// tensor is gathered, and gives a GPU thousands of independent pieces for an ordinary model.
inline constexpr size_t kChunkSize = size_t{32} << 10;

constexpr size_t ChunkCount(size_t bytes) {
  return bytes == 0 ? 1 : (bytes + kChunkSize - 1) / kChunkSize;
}

// Fills in one digest for each tensor, which must be well formed. Contiguous tensors are read in
// place, and the others a chunk at a time.
void DigestTensors(std::span<const twinrun_tensor> tensors, int threads, std::span<Digest> digests,
                   const InstructionSet& instructions = BestInstructionSet());

}  // namespace twinrun

#endif  // RECORDER_DIGEST_DIGEST_H_
