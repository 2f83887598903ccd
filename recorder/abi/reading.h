// The values of some entries: those of the host at once, and those of GPUs when they arrive.

#ifndef RECORDER_ABI_READING_H_
#define RECORDER_ABI_READING_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "recorder/cuda/device.h"
#include "recorder/digest/xxh3.h"
#include "recorder/twinrun_recorder.h"

namespace twinrun {

// Thread-safe once it has started. Methods throw cuda::Error where a GPU fails.
class Reading {
 public:
  // As twinrun_read. False if an entry is malformed.
  [[nodiscard]] bool Start(std::span<const twinrun_entry> entries, int threads,
                           void* const* gpu_streams);

  // Fills in one value for each entry. False if some have not arrived and it is not to wait.
  [[nodiscard]] bool Get(bool wait, std::span<Digest> values) const;

  size_t size() const { return values_.size(); }

 private:
  struct Awaited {
    cuda::Device* device = nullptr;
    std::shared_ptr<cuda::Device::Transfer> transfer;
    // Among the transfer's values.
    size_t place = 0;
  };

  void StartOnGpus(std::span<const twinrun_entry> entries, void* const* gpu_streams);

  std::vector<Digest> values_;
  // One for each value, or none if all are the host's.
  std::vector<Awaited> awaited_;
};

}  // namespace twinrun

struct twinrun_reading : twinrun::Reading {};

#endif  // RECORDER_ABI_READING_H_
