#include "recorder/cuda/device.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>

#include "recorder/cuda/batch.h"

// The build embeds kernel.cu here, compiled for each architecture.
extern "C" const char twinrun_kernel_image[];

namespace twinrun::cuda {
namespace {

constexpr size_t kSmallestBuffer = 4096;

}  // namespace

Device::Device(int index) {
  CUdevice device = 0;
  Check(driver().cuDeviceGet(&device, index), "find the device");
  Check(driver().cuDevicePrimaryCtxRetain(&context_, device), "get the device's context");
  const ContextScope scope(context_);
  CUmodule module = nullptr;
  Check(driver().cuModuleLoadData(&module, twinrun_kernel_image), "load the kernel");
  Check(driver().cuModuleGetFunction(&kernel_, module, kKernelName), "find the kernel");
}

Device::Buffer Device::TakeBuffer(size_t host_size, size_t device_size) {
  host_size = std::bit_ceil(std::max(host_size, kSmallestBuffer));
  device_size = std::bit_ceil(std::max(device_size, kSmallestBuffer));
  // The sizes must match, or a small batch could take a large buffer and force a new allocation.
  const auto found = std::ranges::find_if(free_, [&](const Buffer& buffer) {
    return buffer.host_size == host_size && buffer.device_size == device_size;
  });
  Buffer buffer = {.host_size = host_size, .device_size = device_size};
  if (found != free_.end()) {
    buffer = *found;
    free_.erase(found);
    return buffer;
  }
  CUresult allocated = driver().cuMemAlloc(&buffer.device, device_size);
  // torch's cache may hold all of the GPU's memory. Kernels reach pinned memory too, only slower.
  if (void* pinned = nullptr; allocated == CUDA_ERROR_OUT_OF_MEMORY) {
    allocated = driver().cuMemHostAlloc(&pinned, device_size, CU_MEMHOSTALLOC_DEVICEMAP);
    buffer.device = reinterpret_cast<CUdeviceptr>(pinned);
  }
  Check(allocated, "allocate memory on the GPU");
  Check(driver().cuMemHostAlloc(reinterpret_cast<void**>(&buffer.host), host_size, 0),
        "allocate pinned memory");
  Check(driver().cuEventCreate(&buffer.done, CU_EVENT_DISABLE_TIMING), "create an event");
  return buffer;
}

std::shared_ptr<Device::Transfer> Device::Start(std::span<const twinrun_entry> entries,
                                                CUstream stream) {
  const Batch batch(entries);
  if (!batch.fits()) throw Error(EOVERFLOW, "the tensors of one step are over 64 TiB");
  const std::scoped_lock lock(mutex_);
  const ContextScope scope(context_);
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult asked = driver().cuStreamIsCapturing(stream, &capture);
  if (asked == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || capture != CU_STREAM_CAPTURE_STATUS_NONE) {
    throw Error(EBUSY, "the stream is capturing a CUDA graph");
  }
  Check(asked, "use the stream");
  while (!transfers_.empty() && Collect(*transfers_.front(), transfers_.size() >= kMaxTransfers)) {
    transfers_.pop_front();
  }

  auto transfer = std::make_shared<Transfer>();
  transfer->values_.resize(entries.size());
  const size_t results = transfer->offset_ = batch.table_size();
  const Buffer& buffer = transfer->buffer_ =
      TakeBuffer(results + batch.results_size(), batch.buffer_size());
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver gives addresses as integers.
  auto* const on_device = reinterpret_cast<uint8_t*>(buffer.device);
  std::vector<Launch> launches = batch.Write(buffer.host, on_device);
  Check(driver().cuMemcpyHtoDAsync(buffer.device, buffer.host, results, stream), "send the table");
  for (Launch& launch : launches) {
    void* arguments[] = {&launch};
    Check(driver().cuLaunchKernel(kernel_, GroupCount(launch), 1, 1, kLanes, 1, 1, 0, stream,
                                  arguments, nullptr),
          "launch the kernel");
  }
  Check(driver().cuMemcpyDtoHAsync(buffer.host + results, buffer.device + results,
                                   batch.results_size(), stream),
        "fetch the digests");
  Check(driver().cuEventRecord(buffer.done, stream), "record an event");
  return transfers_.emplace_back(std::move(transfer));
}

bool Device::Collect(Transfer& transfer, bool wait) {
  if (transfer.arrived_) return true;
  const Buffer& buffer = transfer.buffer_;
  const CUresult state = (wait ? driver().cuEventSynchronize : driver().cuEventQuery)(buffer.done);
  if (state == CUDA_ERROR_NOT_READY) return false;
  Check(state, "get the digests from the GPU");
  std::memcpy(transfer.values_.data(), buffer.host + transfer.offset_,
              transfer.values_.size() * sizeof(Digest));
  free_.push_back(buffer);
  return transfer.arrived_ = true;
}

const std::vector<Digest>* Device::Values(Transfer& transfer, bool wait) {
  const std::scoped_lock lock(mutex_);
  if (transfer.arrived_) return &transfer.values_;
  const ContextScope scope(context_);
  return Collect(transfer, wait) ? &transfer.values_ : nullptr;
}

}  // namespace twinrun::cuda
