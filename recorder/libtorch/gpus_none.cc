#include <stdexcept>

#include "recorder/libtorch/gpus.h"

namespace twinrun::libtorch {

std::vector<int> GpusInUse() { return {}; }

void DescribeGpu(int /*index*/, const std::string& /*path*/, Message& /*message*/) {}

void* CurrentStream(int /*index*/) {
  throw std::runtime_error("the program uses a GPU, but was built with gpus_none.cc");
}

bool IsCapturing() { return false; }

void SettleGpus() {}

}  // namespace twinrun::libtorch
