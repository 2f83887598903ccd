// The arithmetic of XXH3-128 with seed 0, for a GPU, which the xxHash library does not support.
// Tests hold it to that library's results.

#ifndef RECORDER_CUDA_XXH3_STEPS_H_
#define RECORDER_CUDA_XXH3_STEPS_H_

#include <cstdint>

#include "recorder/cuda/launch.h"

namespace twinrun::cuda::xxh3 {

inline constexpr uint64_t kSmall1 = 0x9E3779B1, kSmall2 = 0x85EBCA77, kSmall3 = 0xC2B2AE3D;
inline constexpr uint64_t kLarge1 = 0x9E3779B185EBCA87, kLarge2 = 0xC2B2AE3D27D4EB4F,
                          kLarge3 = 0x165667B19E3779F9, kLarge4 = 0x85EBCA77C2B2AE63,
                          kLarge5 = 0x27D4EB2F165667C5;

// Longer input is summed in stripes, and its sums are scrambled after each block but the last.
inline constexpr uint32_t kLongestShort = 240;
inline constexpr uint32_t kStripeBytes = 64;
inline constexpr uint32_t kStripesPerBlock = 16;
inline constexpr uint32_t kBlockBytes = kStripeBytes * kStripesPerBlock;
inline constexpr uint32_t kSums = 8;

struct Wide {
  uint64_t low;
  uint64_t high;
};

// Bytes that are read as little-endian words from any offset. A spare word must follow them.
struct Text {
  const uint64_t* words;

  TWINRUN_DEVICE uint64_t Word(uint32_t offset) const {
    const uint32_t shift = offset % 8 * 8;
    const uint64_t low = words[offset / 8];
    return shift == 0 ? low : low >> shift | words[offset / 8 + 1] << (64 - shift);
  }
  TWINRUN_DEVICE uint64_t Half(uint32_t offset) const { return Word(offset) & 0xFFFFFFFF; }
  TWINRUN_DEVICE uint64_t Byte(uint32_t offset) const { return Word(offset) & 0xFF; }
  TWINRUN_DEVICE uint64_t Key(uint32_t offset) const { return Word(offset) ^ Word(offset + 8); }
};

TWINRUN_DEVICE Wide Multiply(uint64_t a, uint64_t b) {
#ifdef __CUDACC__
  return {a * b, __umul64hi(a, b)};
#else
  return {a * b, static_cast<uint64_t>(static_cast<unsigned __int128>(a) * b >> 64)};
#endif
}

TWINRUN_DEVICE uint64_t Reversed(uint64_t word) {
  word = (word & 0x00FF00FF00FF00FF) << 8 | (word >> 8 & 0x00FF00FF00FF00FF);
  word = (word & 0x0000FFFF0000FFFF) << 16 | (word >> 16 & 0x0000FFFF0000FFFF);
  return word << 32 | word >> 32;
}

TWINRUN_DEVICE uint64_t Stir(uint64_t word, int shift, uint64_t factor) {
  return (word ^ word >> shift) * factor;
}

TWINRUN_DEVICE uint64_t Finish(uint64_t word) {
  return Stir(Stir(word, 37, 0x165667919E3779F9), 32, 1);
}

TWINRUN_DEVICE uint64_t FinishTiny(uint64_t word) {
  return Stir(Stir(Stir(word, 33, kLarge2), 29, kLarge3), 32, 1);
}

// Mixes two words with the 16 bytes of the secret at offset `key`.
TWINRUN_DEVICE uint64_t Blend(uint64_t first, uint64_t second, Text secret, uint32_t key) {
  const Wide product = Multiply(first ^ secret.Word(key), second ^ secret.Word(key + 8));
  return product.low ^ product.high;
}

TWINRUN_DEVICE Wide HashUpTo16(Text input, uint32_t size, Text secret) {
  if (size == 0) return {FinishTiny(secret.Key(64)), FinishTiny(secret.Key(80))};
  if (size < 4) {
    const uint64_t packed = input.Byte(size - 1) | uint64_t{size} << 8 | input.Byte(0) << 16 |
                            input.Byte(size / 2) << 24;
    const uint64_t reversed = Reversed(packed) >> 32;
    const uint64_t turned = (reversed << 13 | reversed >> 19) & 0xFFFFFFFF;
    return {FinishTiny(packed ^ secret.Half(0) ^ secret.Half(4)),
            FinishTiny(turned ^ secret.Half(8) ^ secret.Half(12))};
  }
  if (size <= 8) {
    const uint64_t ends = input.Half(0) | input.Half(size - 4) << 32;
    const Wide product = Multiply(ends ^ secret.Key(16), kLarge1 + 4 * uint64_t{size});
    const uint64_t high = product.high + 2 * product.low;
    return {Stir(Stir(product.low ^ high >> 3, 35, 0x9FB21C651E98DF25), 28, 1), Finish(high)};
  }
  const uint64_t last = input.Word(size - 8);
  const Wide product = Multiply(input.Word(0) ^ last ^ secret.Key(32), kLarge1);
  const uint64_t keyed = last ^ secret.Key(48);
  const uint64_t high = product.high + keyed + (keyed & 0xFFFFFFFF) * (kSmall2 - 1);
  const Wide spread =
      Multiply((product.low + (uint64_t{size - 1} << 54)) ^ Reversed(high), kLarge2);
  return {Finish(spread.low), Finish(spread.high + high * kLarge2)};
}

// Mixes the 16 bytes of input at offset `a`, and those at `b`, into the state.
TWINRUN_DEVICE Wide Absorb(Wide state, Text input, uint32_t a, uint32_t b, Text secret,
                           uint32_t key) {
  const uint64_t a0 = input.Word(a), a1 = input.Word(a + 8);
  const uint64_t b0 = input.Word(b), b1 = input.Word(b + 8);
  return {(state.low + Blend(a0, a1, secret, key)) ^ (b0 + b1),
          (state.high + Blend(b0, b1, secret, key + 16)) ^ (a0 + a1)};
}

// Hashes an input of at most kLongestShort bytes.
TWINRUN_DEVICE Wide HashShort(Text input, uint32_t size, Text secret) {
  if (size <= 16) return HashUpTo16(input, size, secret);
  Wide state = {size * kLarge1, 0};
  if (size <= 128) {
    TWINRUN_NO_UNROLL
    for (uint32_t left = (size + 31) / 32; left > 0; --left) {
      state = Absorb(state, input, 16 * left - 16, size - 16 * left, secret, 32 * left - 32);
    }
  } else {
    TWINRUN_NO_UNROLL
    for (uint32_t at = 0; at + 32 <= size; at += 32) {
      state = Absorb(state, input, at, at + 16, secret, at < 128 ? at : at - 125);
      if (at == 96) state = {Finish(state.low), Finish(state.high)};
    }
    state = Absorb(state, input, size - 16, size - 32, secret, 103);
  }
  return {Finish(state.low + state.high),
          0 - Finish(state.low * kLarge1 + state.high * kLarge4 + size * kLarge2)};
}

// What a word of a stripe adds to its own sum. The word itself goes to the neighbouring one.
TWINRUN_DEVICE uint64_t Term(uint64_t word, uint64_t key) {
  const uint64_t keyed = word ^ key;
  return (keyed & 0xFFFFFFFF) * (keyed >> 32);
}

TWINRUN_DEVICE uint64_t FirstSum(uint32_t index) {
  // An array with a computed index would go to the stack.
  return index == 0   ? kSmall3
         : index == 1 ? kLarge1
         : index == 2 ? kLarge2
         : index == 3 ? kLarge3
         : index == 4 ? kLarge4
         : index == 5 ? kSmall2
         : index == 6 ? kLarge5
                      : kSmall1;
}

TWINRUN_DEVICE uint64_t Scramble(uint64_t sum, uint32_t index, Text secret) {
  return (sum ^ sum >> 47 ^ secret.words[16 + index]) * kSmall1;
}

// What the input's last kStripeBytes add to a sum.
TWINRUN_DEVICE uint64_t LastTerm(Text stripe, uint32_t index, Text secret) {
  return stripe.words[index ^ 1] + Term(stripe.words[index], secret.Word(121 + 8 * index));
}

TWINRUN_DEVICE Wide Merge(const uint64_t* sums, uint32_t size, Text secret) {
  Wide total = {size * kLarge1, ~(size * kLarge2)};
  TWINRUN_UNROLL
  for (uint32_t i = 0; i < kSums; i += 2) {
    total.low += Blend(sums[i], sums[i + 1], secret, 11 + 8 * i);
    total.high += Blend(sums[i], sums[i + 1], secret, 117 + 8 * i);
  }
  return {Finish(total.low), Finish(total.high)};
}

}  // namespace twinrun::cuda::xxh3

#endif  // RECORDER_CUDA_XXH3_STEPS_H_
