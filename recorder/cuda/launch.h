// The arguments of the digest kernel. This file is compiled for both the host and the GPU.

#ifndef RECORDER_CUDA_LAUNCH_H_
#define RECORDER_CUDA_LAUNCH_H_

#include <cstdint>

#ifdef __CUDACC__
#define TWINRUN_DEVICE __device__ __forceinline__
#define TWINRUN_UNROLL _Pragma("unroll")
#define TWINRUN_NO_UNROLL _Pragma("unroll 1")
#else
#define TWINRUN_DEVICE inline
#define TWINRUN_UNROLL
#define TWINRUN_NO_UNROLL
#endif

namespace twinrun::cuda {

inline constexpr char kKernelName[] = "twinrun_digest_chunks";
// A group is a CUDA thread block, and a lane one of its threads.
inline constexpr uint32_t kLanes = 256;
// A group takes several chunks, to spread the cost of searching for the first chunk's piece.
inline constexpr uint32_t kChunksPerGroup = 4;
inline constexpr uint32_t kChunkBytes = 32768;
inline constexpr uint32_t kSecretWords = 24;

struct alignas(16) WordPair {
  uint64_t first;
  uint64_t second;
};

// A tensor, or a tensor's list of digests from the launch before. All pointers are the device's.
struct Piece {
  const uint8_t* data;
  uint64_t size;
  // This has the same form as twinrun_tensor::layout.
  const int64_t* layout;
  // The kernel writes one digest for each chunk here.
  WordPair* out;
  // The chunks of a launch's pieces are numbered in one sequence. An empty piece has one.
  uint32_t first_chunk;
  // If not 0, `out` gets the bytes themselves, which are at most 16.
  uint32_t verbatim;
};

struct Launch {
  const Piece* pieces;
  // XXH3's default secret.
  const uint64_t* secret;
  uint32_t piece_count;
  uint32_t chunk_count;
};

constexpr uint32_t GroupCount(const Launch& launch) {
  return (launch.chunk_count + kChunksPerGroup - 1) / kChunksPerGroup;
}

}  // namespace twinrun::cuda

#endif  // RECORDER_CUDA_LAUNCH_H_
