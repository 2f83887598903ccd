// Reads the values of entries: the host's at once, and those on GPUs when they arrive.

#ifndef RECORDER_ABI_READING_H_
#define RECORDER_ABI_READING_H_

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "recorder/cuda/device.h"
#include "recorder/digest/xxh3.h"
#include "recorder/twinrun_recorder.h"

namespace twinrun {

// It is thread-safe once Start has returned. Methods throw cuda::Error if a GPU fails.
class Reading {
 public:
  // Implements twinrun_read. Returns false if an entry is malformed.
  [[nodiscard]] bool Start(std::span<const twinrun_entry> entries, int threads,
                           void* const* gpu_streams);

  // Fills in one value for each entry. Returns false if some have not arrived and `wait` is false.
  [[nodiscard]] bool Get(bool wait, std::span<Digest> values) const;

  size_t size() const { return values_.size(); }

 private:
  struct Awaited {
    cuda::Device* device = nullptr;
    std::shared_ptr<cuda::Device::Transfer> transfer;
    size_t index_in_transfer = 0;
  };

  void StartOnGpus(std::span<const twinrun_entry> entries, void* const* gpu_streams);

  std::vector<Digest> values_;
  // This has one item for each value, or is empty if all values are on the host.
  std::vector<Awaited> awaited_;
};

}  // namespace twinrun

struct twinrun_reading : twinrun::Reading {};

#endif  // RECORDER_ABI_READING_H_
