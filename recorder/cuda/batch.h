// Lays out the launches that digest some tensors of one device.

#ifndef RECORDER_CUDA_BATCH_H_
#define RECORDER_CUDA_BATCH_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "recorder/cuda/launch.h"
#include "recorder/twinrun_recorder.h"

namespace twinrun::cuda {

// A batch uses one buffer on the device: a table that the host uploads, then one result for each
// entry, then the digests of chunks. The first launch digests every tensor's chunks, and each
// further one digests the lists of digests that the previous one wrote. However many tensors there
// are, that takes 2 launches if each is at most 64 MiB, and 3 up to 128 GiB.
class Batch {
 public:
  // The entries must be well formed, and must outlive the batch.
  explicit Batch(std::span<const twinrun_entry> entries);

  size_t table_size() const { return table_size_; }
  size_t results_size() const { return entries_.size() * sizeof(WordPair); }
  size_t buffer_size() const { return table_size_ + results_size() + lists_size_; }
  // Returns false if a launch would have too many chunks for its 32-bit chunk numbers.
  bool fits() const { return lists_size_ / sizeof(WordPair) + entries_.size() < INT32_MAX; }

  // Fills the host's copy of the table. `buffer` is the address of the buffer on the device.
  std::vector<Launch> Write(uint8_t* table, uint8_t* buffer) const;

 private:
  std::span<const twinrun_entry> entries_;
  size_t layouts_size_ = 0;
  size_t table_size_ = 0;
  size_t lists_size_ = 0;
};

}  // namespace twinrun::cuda

#endif  // RECORDER_CUDA_BATCH_H_
