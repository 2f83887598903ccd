// The digest kernel: one group of lanes hashes each chunk, with all of its loads in flight at once.
//
// It is written as phases, in each of which no lane reads what another writes. A GPU runs a phase
// on all lanes and then waits at a barrier. The tests run the same source lane by lane.

#ifndef RECORDER_CUDA_KERNEL_H_
#define RECORDER_CUDA_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "recorder/cuda/launch.h"
#include "recorder/cuda/xxh3_steps.h"

namespace twinrun::cuda {

// Eight lanes share a block. They read two stripes, which are one cache line, at a time.
inline constexpr uint32_t kLanesPerBlock = 8;
inline constexpr uint32_t kLoadsPerLane = xxh3::kStripesPerBlock / 2;
static_assert(kLanes / kLanesPerBlock * xxh3::kBlockBytes == kChunkBytes);
static_assert(kLanes >= xxh3::kLongestShort + 8);

// In a whole chunk, the last stripe is the last load of this lane and those after it.
inline constexpr uint32_t kLastStripeLane = kLanes - 4;

// A group's shared memory.
struct Shared {
  // What each lane's part of its block adds to two neighbouring sums.
  uint64_t terms[2 * kLanes];
  uint64_t sums[xxh3::kSums];
  uint64_t secret[kSecretWords + 1];
  // This holds all of a short chunk, or the last stripe of a long one.
  uint64_t staged[kLanes / 8];
};

TWINRUN_DEVICE WordPair LoadPair(const uint8_t* aligned) {
#ifdef __CUDACC__
  // This is a streaming load, so that it does not push the model out of the cache.
  const ulonglong2 pair = __ldcs(reinterpret_cast<const ulonglong2*>(aligned));
  return {pair.x, pair.y};
#else
  return *reinterpret_cast<const WordPair*>(aligned);
#endif
}

// Up to kChunkBytes of a piece's row-major bytes.
struct Chunk {
  const uint8_t* data;
  const int64_t* layout;
  uint64_t start;
  uint32_t size;

  TWINRUN_DEVICE bool IsAligned() const {
    return layout == nullptr && reinterpret_cast<uintptr_t>(data) % sizeof(WordPair) == 0;
  }

  TWINRUN_DEVICE const uint8_t* Address(uint32_t offset) const {
    if (layout == nullptr) return data + start + offset;
    const auto element = static_cast<uint64_t>(layout[0]);
    const int64_t dimensions = layout[1];
    uint64_t index = (start + offset) / element;
    int64_t position = 0;
    TWINRUN_NO_UNROLL
    for (int64_t d = dimensions - 1; d > 0; --d) {
      const auto length = static_cast<uint64_t>(layout[2 + d]);
      const uint64_t outer = index / length;
      position += static_cast<int64_t>(index - outer * length) * layout[2 + dimensions + d];
      index = outer;
    }
    position += static_cast<int64_t>(index) * layout[2 + dimensions];
    return data + position * layout[0] + (offset & (element - 1));
  }

  // Reads 8 bytes at `offset`, a multiple of 8, in the widest loads that the chunk allows.
  TWINRUN_DEVICE uint64_t AnyWord(uint32_t offset) const {
    const auto bits = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(data) | 8 |
                                            (layout == nullptr ? 0 : layout[0]));
    const uint32_t width = bits & (0 - bits);
    uint64_t word = 0;
    TWINRUN_NO_UNROLL
    for (uint32_t i = 0; i < 8; i += width) {
      const uint8_t* part = Address(offset + i);
      word |= (width == 8   ? *reinterpret_cast<const uint64_t*>(part)
               : width == 4 ? *reinterpret_cast<const uint32_t*>(part)
               : width == 2 ? *reinterpret_cast<const uint16_t*>(part)
                            : *part)
              << 8 * i;
    }
    return word;
  }
};

TWINRUN_DEVICE void SumStripes(const Chunk& chunk, uint32_t lane, Shared& shared) {
  const uint32_t lane_in_block = lane % kLanesPerBlock;
  const uint32_t first =
      lane / kLanesPerBlock * xxh3::kBlockBytes + lane_in_block * sizeof(WordPair);
  constexpr uint32_t kStride = kLanesPerBlock * sizeof(WordPair);
  // ChainBlocks adds the last stripe separately, even if it is a whole one.
  const uint32_t end = (chunk.size - 1) / xxh3::kStripeBytes * xxh3::kStripeBytes;
  const uint64_t* keys = shared.secret + lane_in_block / 4 + lane_in_block % 4 * 2;
  WordPair terms = {0, 0};
  const auto add = [&](uint32_t turn, WordPair words, uint64_t times = 1) {
    terms.first += times * (words.second + xxh3::Term(words.first, keys[2 * turn]));
    terms.second += times * (words.first + xxh3::Term(words.second, keys[2 * turn + 1]));
  };
  if (chunk.size == kChunkBytes && chunk.IsAligned()) {
    // Using one address with constant offsets keeps registers free for the loaded words.
    const uint8_t* own = chunk.data + chunk.start + first;
    WordPair loaded[kLoadsPerLane];
    TWINRUN_UNROLL
    for (uint32_t turn = 0; turn < kLoadsPerLane; ++turn) {
      loaded[turn] = LoadPair(own + size_t{turn} * kStride);
    }
    TWINRUN_UNROLL
    for (uint32_t turn = 0; turn < kLoadsPerLane; ++turn) {
      // With a branch here, the compiler would hold the last load back until the others are in.
      add(turn, loaded[turn], turn + 1 < kLoadsPerLane ? 1 : 1 - lane / kLastStripeLane);
    }
  } else {
    TWINRUN_NO_UNROLL
    for (uint32_t turn = 0; turn < kLoadsPerLane && first + turn * kStride < end; ++turn) {
      const uint32_t at = first + turn * kStride;
      add(turn, chunk.IsAligned() ? LoadPair(chunk.data + chunk.start + at)
                                  : WordPair{chunk.AnyWord(at), chunk.AnyWord(at + 8)});
    }
  }
  shared.terms[2 * lane] = terms.first;
  shared.terms[2 * lane + 1] = terms.second;
}

// Adds each block's terms to one sum and scrambles it. This part cannot run in parallel by block.
TWINRUN_DEVICE void ChainBlocks(uint32_t size, uint32_t index, Shared& shared) {
  const uint32_t last = (size - 1) / xxh3::kBlockBytes;
  uint64_t sum = xxh3::FirstSum(index);
  for (uint32_t block = 0; block <= last; ++block) {
    const uint64_t* terms = shared.terms + 2 * xxh3::kSums * block + index;
    sum += terms[0] + terms[xxh3::kSums];
    if (block < last) sum = xxh3::Scramble(sum, index, {shared.secret});
  }
  shared.sums[index] = sum + xxh3::LastTerm({shared.staged}, index, {shared.secret});
}

template <typename Group>
TWINRUN_DEVICE void DigestChunk(const Group& group, const Piece& piece, uint32_t number,
                                Shared& shared) {
  const uint64_t start = uint64_t{number} * kChunkBytes;
  const uint64_t left = piece.size - start;
  const Chunk chunk = {piece.data, piece.layout, start,
                       left < kChunkBytes ? static_cast<uint32_t>(left) : kChunkBytes};
  const bool is_long = chunk.size > xxh3::kLongestShort;
  group.Phase([&](uint32_t lane) {
    if (is_long) SumStripes(chunk, lane, shared);
    const uint32_t staged = is_long ? xxh3::kStripeBytes : chunk.size;
    reinterpret_cast<uint8_t*>(shared.staged)[lane] =
        lane < staged ? *chunk.Address(chunk.size - staged + lane) : 0;
  });
  group.Phase([&](uint32_t lane) {
    if (is_long && lane < xxh3::kSums) ChainBlocks(chunk.size, lane, shared);
  });
  group.Phase([&](uint32_t lane) {
    if (lane != 0) return;
    if (piece.verbatim != 0) {
      *piece.out = {shared.staged[0], shared.staged[1]};
      return;
    }
    const xxh3::Wide hash = is_long ? xxh3::Merge(shared.sums, chunk.size, {shared.secret})
                                    : xxh3::HashShort({shared.staged}, chunk.size, {shared.secret});
    piece.out[number] = {xxh3::Reversed(hash.high), xxh3::Reversed(hash.low)};
  });
}

// `Group` has `Phase(function)`, which calls the function with each lane's number.
template <typename Group>
TWINRUN_DEVICE void DigestChunks(const Group& group, uint32_t group_number, const Launch& launch,
                                 Shared& shared) {
  group.Phase([&](uint32_t lane) {
    if (lane <= kSecretWords) shared.secret[lane] = lane < kSecretWords ? launch.secret[lane] : 0;
  });
  const uint32_t first = group_number * kChunksPerGroup;
  uint32_t piece = 0;
  for (uint32_t after = launch.piece_count; after - piece > 1;) {
    const uint32_t middle = piece + (after - piece) / 2;
    if (launch.pieces[middle].first_chunk <= first) {
      piece = middle;
    } else {
      after = middle;
    }
  }
  TWINRUN_NO_UNROLL
  for (uint32_t chunk = first; chunk < first + kChunksPerGroup && chunk < launch.chunk_count;
       ++chunk) {
    if (piece + 1 < launch.piece_count && launch.pieces[piece + 1].first_chunk == chunk) ++piece;
    DigestChunk(group, launch.pieces[piece], chunk - launch.pieces[piece].first_chunk, shared);
  }
}

}  // namespace twinrun::cuda

#endif  // RECORDER_CUDA_KERNEL_H_
