// Reads a tensor whose elements do not lie in row-major order.

#ifndef RECORDER_DIGEST_STRIDED_H_
#define RECORDER_DIGEST_STRIDED_H_

#include <cstddef>
#include <cstdint>

#include "recorder/twinrun_recorder.h"

namespace twinrun {

// This is torch's own limit.
inline constexpr int64_t kMaxDimensions = 64;

// Whether the tensor's size, pointer and layout agree with each other.
bool IsWellFormed(const twinrun_tensor& tensor);

// Copies `size` bytes from `offset` of the tensor's row-major form to `out`. The tensor has a
// layout, and both numbers are multiples of the size of its elements.
void GatherRowMajor(const twinrun_tensor& tensor, size_t offset, size_t size, uint8_t* out);

}  // namespace twinrun

#endif  // RECORDER_DIGEST_STRIDED_H_
