// NVIDIA's driver, which is loaded at run time so that the recorder also loads where there is none.

#ifndef RECORDER_CUDA_DRIVER_H_
#define RECORDER_CUDA_DRIVER_H_

#include <cuda.h>

#include <stdexcept>
#include <string>

namespace twinrun::cuda {

// cuda.h turns some of these names into those of later versions, such as cuMemAlloc_v2.
// clang-format off
#define TWINRUN_DRIVER_FUNCTIONS(X) \
  X(cuCtxPopCurrent) X(cuCtxPushCurrent) X(cuDeviceGet) X(cuDevicePrimaryCtxRetain) \
  X(cuEventCreate) X(cuEventQuery) X(cuEventRecord) X(cuEventSynchronize) X(cuGetErrorName) \
  X(cuInit) X(cuLaunchKernel) X(cuMemAlloc) X(cuMemHostAlloc) X(cuMemcpyDtoHAsync) \
  X(cuMemcpyHtoDAsync) X(cuModuleGetFunction) X(cuModuleLoadData) X(cuStreamCreate) \
  X(cuStreamDestroy) X(cuStreamIsCapturing) X(cuThreadExchangeStreamCaptureMode)
// clang-format on

struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member.
#define TWINRUN_DECLARE(name) decltype(&::name) name;
  TWINRUN_DRIVER_FUNCTIONS(TWINRUN_DECLARE)
#undef TWINRUN_DECLARE
};

// Thrown by all of this folder, and caught at the C ABI.
class Error : public std::runtime_error {
 public:
  Error(int number, const std::string& what) : std::runtime_error(what), number_(number) {}
  // Returns an errno value.
  int number() const { return number_; }

 private:
  int number_;
};

// Loads and initialises the driver on the first call.
const Driver& driver();

// Throws unless the result is a success. `doing` completes "cannot ...", as in "load the kernel".
void Check(CUresult result, const char* doing);

// While this object lives, the thread's CUDA calls go to `context`, and do not disturb a graph that
// another thread is capturing. By default even a query of an event would break such a capture.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace twinrun::cuda

#endif  // RECORDER_CUDA_DRIVER_H_
