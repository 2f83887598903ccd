// Digests tensors on one GPU, in the order of the caller's stream and without waiting for it.

#ifndef RECORDER_CUDA_DEVICE_H_
#define RECORDER_CUDA_DEVICE_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "recorder/cuda/driver.h"
#include "recorder/digest/xxh3.h"
#include "recorder/twinrun_recorder.h"

namespace twinrun::cuda {

// With this many transfers under way, Start waits for the oldest.
inline constexpr size_t kMaxTransfers = 1024;

// It uses the GPU's primary context, as torch does. It is meant to last as long as the process,
// since freeing memory would wait for the whole GPU. Thread-safe. Methods throw Error.
class Device {
 public:
  // Holds the values of one call of Start while they are copied to the host.
  class Transfer;

  explicit Device(int index);

  // The entries must be well formed and on this device. Work that is queued on the stream later may
  // change or reuse their memory. Throws EBUSY if the stream is capturing a graph.
  std::shared_ptr<Transfer> Start(std::span<const twinrun_entry> entries, CUstream stream);

  // Returns one value for each entry, or null if they have not arrived and `wait` is false.
  const std::vector<Digest>* Values(Transfer& transfer, bool wait);

  CUcontext context() const { return context_; }

 private:
  struct Buffer {
    // This pinned memory holds a batch's table and its results.
    uint8_t* host = nullptr;
    size_t host_size = 0;
    CUdeviceptr device = 0;
    size_t device_size = 0;
    CUevent done = nullptr;
  };

  Buffer TakeBuffer(size_t host_size, size_t device_size);
  // If the values have arrived, copies them out, releases the buffer for reuse and returns true.
  bool Collect(Transfer& transfer, bool wait);

  CUcontext context_ = nullptr;
  CUfunction kernel_ = nullptr;
  std::mutex mutex_;
  std::vector<Buffer> free_;
  // The oldest transfer is at the front.
  std::deque<std::shared_ptr<Transfer>> transfers_;
};

class Device::Transfer {
 private:
  friend class Device;

  Buffer buffer_;
  size_t offset_ = 0;
  bool arrived_ = false;
  std::vector<Digest> values_;
};

}  // namespace twinrun::cuda

#endif  // RECORDER_CUDA_DEVICE_H_
