// XXH3-128, compiled once for each instruction set. Every variant gives the same result.

#ifndef RECORDER_DIGEST_XXH3_H_
#define RECORDER_DIGEST_XXH3_H_

#include <array>
#include <cstddef>
#include <cstdint>

namespace twinrun {

// The bytes are in XXH3's canonical, big-endian order.
using Digest = std::array<uint8_t, 16>;

using HashFunction = void (*)(const void* data, size_t size, Digest* digest);

void Xxh3Baseline(const void* data, size_t size, Digest* digest);
void Xxh3Avx2(const void* data, size_t size, Digest* digest);
void Xxh3Avx512(const void* data, size_t size, Digest* digest);

}  // namespace twinrun

#endif  // RECORDER_DIGEST_XXH3_H_
