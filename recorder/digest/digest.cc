#include "recorder/digest/digest.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <vector>

#include "recorder/digest/parallel.h"
#include "recorder/digest/strided.h"

namespace twinrun {
namespace {

// A thread takes this many chunks at a time: enough for long sequential reads, few enough that
// the threads finish together.
constexpr size_t kChunksPerTurn = 8;

// The chunks of all tensors, numbered in one sequence.
struct Work {
  std::span<const twinrun_tensor> tensors;
  HashFunction hash;
  // The number of each tensor's first chunk, and then the total.
  std::vector<size_t> starts = {0};
  std::unique_ptr<Digest[]> chunk_digests = nullptr;
  std::atomic<size_t> next = 0;
};

// This is not inlined, so that only strided tensors pay for the buffer on the stack.
[[gnu::noinline]] void HashStrided(const Work& work, const twinrun_tensor& tensor, size_t offset,
                                   size_t size, Digest* digest) {
  alignas(64) uint8_t gathered[kChunkSize];
  GatherRowMajor(tensor, offset, size, gathered);
  work.hash(gathered, size, digest);
}

void HashChunks(void* argument) {
  Work& work = *static_cast<Work*>(argument);
  const size_t total = work.starts.back();
  size_t t = 0;
  for (size_t chunk; (chunk = work.next.fetch_add(kChunksPerTurn)) < total;) {
    for (const size_t end = std::min(total, chunk + kChunksPerTurn); chunk < end; ++chunk) {
      while (work.starts[t + 1] <= chunk) ++t;
      const twinrun_tensor& tensor = work.tensors[t];
      const size_t offset = (chunk - work.starts[t]) * kChunkSize;
      const size_t size = std::min(kChunkSize, static_cast<size_t>(tensor.size) - offset);
      if (tensor.layout == nullptr) {
        work.hash(static_cast<const uint8_t*>(tensor.data) + offset, size,
                  &work.chunk_digests[chunk]);
      } else {
        HashStrided(work, tensor, offset, size, &work.chunk_digests[chunk]);
      }
    }
  }
}

// Digests a list of digests, level by level and in place, until one is left.
Digest Fold(HashFunction hash, Digest* digests, size_t count) {
  constexpr size_t kPerChunk = kChunkSize / sizeof(Digest);
  while (count > 1) {
    size_t folded = 0;
    for (size_t first = 0; first < count; first += kPerChunk) {
      Digest digest;
      hash(digests + first, std::min(kPerChunk, count - first) * sizeof(Digest), &digest);
      digests[folded++] = digest;
    }
    count = folded;
  }
  return digests[0];
}

}  // namespace

void DigestTensors(std::span<const twinrun_tensor> tensors, int threads, std::span<Digest> digests,
                   const InstructionSet& instructions) {
  Work work{.tensors = tensors, .hash = instructions.hash};
  work.starts.reserve(tensors.size() + 1);
  size_t bytes = 0;
  for (const twinrun_tensor& tensor : tensors) {
    bytes += tensor.size;
    work.starts.push_back(work.starts.back() + ChunkCount(tensor.size));
  }
  work.chunk_digests = std::make_unique_for_overwrite<Digest[]>(work.starts.back());
  RunOnThreads(ThreadsWorthUsing(bytes, threads), HashChunks, &work);
  for (size_t t = 0; t < tensors.size(); ++t) {
    digests[t] =
        Fold(work.hash, &work.chunk_digests[work.starts[t]], work.starts[t + 1] - work.starts[t]);
  }
}

}  // namespace twinrun
