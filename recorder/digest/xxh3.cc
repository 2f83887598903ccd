// The build compiles this file once for each instruction set, and names the function through
// TWINRUN_XXH3. It must call no inline function of the standard library: the linker could keep
// the AVX-512 copy of that function for the whole program.

#include "recorder/digest/xxh3.h"

#define XXH_INLINE_ALL
// Far enough ahead to hide the latency of memory, and to run on into the next chunk.
#define XXH_PREFETCH_DIST 2048
#include <xxhash.h>

namespace twinrun {

void TWINRUN_XXH3(const void* data, size_t size, Digest* digest) {
  XXH128_canonicalFromHash(reinterpret_cast<XXH128_canonical_t*>(digest), XXH3_128bits(data, size));
}

}  // namespace twinrun
