#include "recorder/digest/strided.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace twinrun {
namespace {

constexpr int64_t kMaxElementSize = 16;

// With the element's size fixed at compile time, each copy is one move.
template <size_t kElement>
void Gather(const twinrun_tensor& tensor, int64_t first, int64_t count, uint8_t* out) {
  const int64_t last = tensor.layout[1] - 1;
  const int64_t* shape = tensor.layout + 2;
  const int64_t* strides = shape + last + 1;
  const auto* data = static_cast<const uint8_t*>(tensor.data);
  constexpr auto kStep = static_cast<int64_t>(kElement);

  int64_t index[kMaxDimensions] = {};
  int64_t position = 0;
  for (int64_t d = last; d >= 0; --d) {
    index[d] = first % shape[d];
    first /= shape[d];
    position += index[d] * strides[d];
  }
  while (count > 0) {
    const int64_t row = std::min(count, shape[last] - index[last]);
    const int64_t stride = strides[last];
    if (stride == 1) {
      std::memcpy(out, data + position * kStep, row * kElement);
    } else {
      for (int64_t i = 0; i < row; ++i) {
        std::memcpy(out + i * kStep, data + (position + i * stride) * kStep, kElement);
      }
    }
    out += row * kStep;
    count -= row;
    index[last] += row;
    position += row * stride;
    for (int64_t d = last; d > 0 && index[d] == shape[d]; --d) {
      position += strides[d - 1] - shape[d] * strides[d];
      index[d] = 0;
      ++index[d - 1];
    }
  }
}

}  // namespace

bool IsWellFormed(const twinrun_tensor& tensor) {
  if (tensor.size < 0 || (tensor.size > 0 && tensor.data == nullptr)) return false;
  if (tensor.layout == nullptr) return true;
  int64_t size = tensor.layout[0];
  const int64_t dimensions = tensor.layout[1];
  if (size < 1 || size > kMaxElementSize || !std::has_single_bit(static_cast<uint64_t>(size))) {
    return false;
  }
  if (dimensions < 1 || dimensions > kMaxDimensions) return false;
  for (int64_t d = 0; d < dimensions; ++d) {
    const int64_t length = tensor.layout[2 + d];
    if (length < 0 || __builtin_mul_overflow(size, length, &size)) return false;
  }
  return size == tensor.size;
}

void GatherRowMajor(const twinrun_tensor& tensor, size_t offset, size_t size, uint8_t* out) {
  if (size == 0) return;
  static constexpr decltype(&Gather<1>) kBySize[] = {Gather<1>, Gather<2>, Gather<4>, Gather<8>,
                                                     Gather<16>};
  const auto element = static_cast<size_t>(tensor.layout[0]);
  kBySize[std::countr_zero(element)](tensor, offset / element, size / element, out);
}

}  // namespace twinrun
