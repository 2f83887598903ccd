// All that needs a CUDA build of LibTorch. A program links gpus_cuda.cc or gpus_none.cc.

#ifndef RECORDER_LIBTORCH_GPUS_H_
#define RECORDER_LIBTORCH_GPUS_H_

#include <string>
#include <vector>

#include "recorder/libtorch/session.h"

namespace twinrun::libtorch {

// Returns the indexes of the GPUs on which the program has started CUDA.
std::vector<int> GpusInUse();

// Adds the fields of a twinrun.v1.Gpu at that path.
void DescribeGpu(int index, const std::string& path, Message& message);

// This thread's cudaStream_t for that GPU.
void* CurrentStream(int index);

// Whether this thread's stream is capturing a graph, so that its operators do not run.
bool IsCapturing();

// Waits for every stream of every GPU in use.
void SettleGpus();

}  // namespace twinrun::libtorch

#endif  // RECORDER_LIBTORCH_GPUS_H_
