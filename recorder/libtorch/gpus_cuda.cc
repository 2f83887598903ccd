#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>

#include <cstdio>

#include "recorder/libtorch/gpus.h"
#include "recorder/libtorch/session.h"

namespace twinrun::libtorch {

std::vector<int> GpusInUse() {
  std::vector<int> used;
  for (c10::DeviceIndex index = 0; index < c10::cuda::device_count(); ++index) {
    if (c10::cuda::hasPrimaryContext(index)) used.push_back(index);
  }
  return used;
}

void DescribeGpu(int index, const std::string& path, Message& message) {
  cudaDeviceProp gpu = {};
  C10_CUDA_CHECK(cudaGetDeviceProperties(&gpu, index));
  std::string uuid = "GPU";
  for (int i = 0; i < 16; ++i) {
    char digits[4];
    const bool starts_part = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
    std::snprintf(digits, sizeof digits, starts_part ? "-%02x" : "%02x",
                  static_cast<unsigned char>(gpu.uuid.bytes[i]));
    uuid += digits;
  }
  message.Add(path + "/name", gpu.name).Add(path + "/uuid", uuid);
  message.Add(path + "/compute_capability",
              std::to_string(gpu.major) + "." + std::to_string(gpu.minor));
  message.Add(path + "/multiprocessors", gpu.multiProcessorCount);
}

void* CurrentStream(int index) {
  return c10::cuda::getCurrentCUDAStream(static_cast<c10::DeviceIndex>(index)).stream();
}

bool IsCapturing() {
  // The context is checked first, since asking for the capture status would start CUDA.
  return c10::cuda::device_count() > 0 &&
         c10::cuda::hasPrimaryContext(c10::cuda::current_device()) &&
         c10::cuda::currentStreamCaptureStatusMayInitCtx() != c10::cuda::CaptureStatus::None;
}

void SettleGpus() {
  for (const int index : GpusInUse()) {
    const c10::cuda::CUDAGuard guard(static_cast<c10::DeviceIndex>(index));
    c10::cuda::device_synchronize();
  }
}

}  // namespace twinrun::libtorch
