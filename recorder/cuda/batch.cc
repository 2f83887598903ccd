#include "recorder/cuda/batch.h"

#include <cstring>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "recorder/digest/digest.h"

namespace twinrun::cuda {
namespace {

constexpr size_t kSecretSize = kSecretWords * sizeof(uint64_t);
static_assert(kSecretSize == sizeof XXH3_kSecret && kChunkBytes == kChunkSize);

size_t LayoutSize(const twinrun_tensor& tensor) {
  return tensor.layout == nullptr ? 0 : (2 + 2 * tensor.layout[1]) * sizeof(int64_t);
}

}  // namespace

Batch::Batch(std::span<const twinrun_entry> entries) : entries_(entries) {
  size_t pieces = entries.size();
  for (const twinrun_entry& entry : entries) {
    layouts_size_ += LayoutSize(entry.tensor);
    for (size_t size = entry.tensor.size; ChunkCount(size) > 1; ++pieces) {
      size = ChunkCount(size) * sizeof(WordPair);
      lists_size_ += size;
    }
  }
  constexpr size_t kAlignment = 128;
  const size_t used = kSecretSize + layouts_size_ + pieces * sizeof(Piece);
  table_size_ = (used + kAlignment - 1) / kAlignment * kAlignment;
}

std::vector<Launch> Batch::Write(uint8_t* table, uint8_t* buffer) const {
  std::memcpy(table, XXH3_kSecret, kSecretSize);
  size_t written = kSecretSize;
  auto* free = reinterpret_cast<WordPair*>(buffer + table_size_);
  // Until a piece is down to one chunk, `out` is where its result goes in the end.
  std::vector<Piece> pieces;
  pieces.reserve(entries_.size());
  for (const auto& [slot, form, device, tensor] : entries_) {
    pieces.push_back({.data = static_cast<const uint8_t*>(tensor.data),
                      .size = static_cast<uint64_t>(tensor.size),
                      .layout = nullptr,
                      .out = free++,
                      .first_chunk = 0,
                      .verbatim = form == TWINRUN_VERBATIM});
    if (tensor.layout == nullptr) continue;
    pieces.back().layout = reinterpret_cast<const int64_t*>(buffer + written);
    std::memcpy(table + written, tensor.layout, LayoutSize(tensor));
    written += LayoutSize(tensor);
  }

  std::vector<Launch> launches;
  for (std::vector<Piece> lists; !pieces.empty(); pieces.swap(lists)) {
    lists.clear();
    uint32_t chunks = 0;
    for (Piece& piece : pieces) {
      const size_t count = ChunkCount(piece.size);
      piece.first_chunk = chunks;
      chunks += count;
      if (count == 1) continue;
      lists.push_back({.data = reinterpret_cast<const uint8_t*>(free),
                       .size = count * sizeof(WordPair),
                       .layout = nullptr,
                       .out = piece.out,
                       .first_chunk = 0,
                       .verbatim = 0});
      piece.out = free;
      free += count;
    }
    launches.push_back({.pieces = reinterpret_cast<const Piece*>(buffer + written),
                        .secret = reinterpret_cast<const uint64_t*>(buffer),
                        .piece_count = static_cast<uint32_t>(pieces.size()),
                        .chunk_count = chunks});
    std::memcpy(table + written, pieces.data(), pieces.size() * sizeof(Piece));
    written += pieces.size() * sizeof(Piece);
  }
  return launches;
}

}  // namespace twinrun::cuda
