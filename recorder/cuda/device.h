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

// With this many results on their way, the next caller waits for the oldest.
inline constexpr size_t kMaxTransfers = 1024;

// It uses the device's primary context, as torch does. It lasts as long as the process, since
// giving memory back would wait for the whole device. Thread-safe. Methods throw Error.
class Device {
 public:
  // The values of one Start, on their way to the host.
  class Transfer;

  explicit Device(int index);

  // The entries are well formed, and their tensors are on this device. Work that is queued on the
  // stream later may change or reuse their memory. Gives EBUSY if the stream is capturing a graph.
  std::shared_ptr<Transfer> Start(std::span<const twinrun_entry> entries, CUstream stream);

  // One for each entry. Null if they have not arrived and it is not to wait.
  const std::vector<Digest>* Values(Transfer& transfer, bool wait);

  CUcontext context() const { return context_; }

 private:
  struct Buffer {
    // Pinned. It holds a batch's table and its results.
    uint8_t* host = nullptr;
    size_t host_size = 0;
    CUdeviceptr device = 0;
    size_t device_size = 0;
    CUevent done = nullptr;
  };

  Buffer TakeBuffer(size_t host_size, size_t device_size);
  // Copies the values out and frees the buffer, if they have arrived.
  bool Collect(Transfer& transfer, bool wait);

  CUcontext context_ = nullptr;
  CUfunction kernel_ = nullptr;
  std::mutex mutex_;
  std::vector<Buffer> free_;
  // Oldest first.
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
