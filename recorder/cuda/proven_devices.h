// The GPUs on which the kernel has been seen to give the CPU's digests.

#ifndef RECORDER_CUDA_PROVEN_DEVICES_H_
#define RECORDER_CUDA_PROVEN_DEVICES_H_

#include "recorder/cuda/device.h"

namespace twinrun::cuda {

// The first call for a GPU loads the kernel and compares its digests of known buffers with the
// CPU's. If that fails, this call and all later ones throw an Error with ENODEV. Thread-safe.
Device& ProvenDevice(int index);

}  // namespace twinrun::cuda

#endif  // RECORDER_CUDA_PROVEN_DEVICES_H_
