#include "tests/support/nvidia/stand_in_cuda.h"

#include <cuda.h>

#include <cstdlib>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/nvidia/lane_by_lane.h"

struct CUctx_st {
  int device;
};

struct CUfunc_st {
  CUcontext context;
};

struct CUevent_st {
  CUstream stream = nullptr;
  bool passed = true;
};

namespace {

struct Stream {
  CUcontext context = nullptr;
  bool capturing = false;
  std::deque<std::function<void()>> work = {};
};

CUctx_st contexts[] = {{0}, {1}};
thread_local CUcontext current[8];
thread_local int pushed = 0;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
// These are used as the process exits.
auto& streams = *new std::map<CUstream, Stream>;
auto& pinned = *new std::map<const char*, size_t>;
StandInCounts counts = {};
bool is_crashed = false;

std::string Mode() {
  const char* mode = std::getenv("STAND_IN_CUDA");
  return mode == nullptr ? "" : mode;
}

// For the calls that would break a capture which is under way in any thread.
CUresult Unsafe() {
  if (pushed == 0) return CUDA_ERROR_INVALID_CONTEXT;
  for (const auto& [handle, stream] : streams) {
    if (stream.capturing && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED) {
      return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    }
  }
  return CUDA_SUCCESS;
}

CUresult Enqueue(CUstream handle, std::function<void()> work, bool may_run_now = true) {
  if (pushed == 0) return CUDA_ERROR_INVALID_CONTEXT;
  Stream& stream = streams[handle];
  if (stream.context == nullptr) stream.context = current[pushed - 1];
  if (stream.context != current[pushed - 1]) return CUDA_ERROR_INVALID_HANDLE;
  if (may_run_now && !Mode().empty()) {
    work();
  } else {
    stream.work.push_back(std::move(work));
  }
  return CUDA_SUCCESS;
}

void RunUntil(CUstream handle, const bool& done) {
  for (auto& work = streams[handle].work; !done && !work.empty(); work.pop_front()) work.front()();
}

bool IsPinned(const void* address) {
  const auto* byte = static_cast<const char*>(address);
  auto block = pinned.upper_bound(byte);
  if (block == pinned.begin()) return false;
  --block;
  return byte < block->first + block->second;
}

void* Allocate(size_t size) {
  ++counts.allocations;
  return std::memset(std::aligned_alloc(256, (size + 255) / 256 * 256), 0xee, size);
}

// NOLINTNEXTLINE(performance-no-int-to-ptr)
void* Address(CUdeviceptr pointer) { return reinterpret_cast<void*>(pointer); }

}  // namespace

const StandInCounts* stand_in_counts() { return &counts; }

void stand_in_enqueue(void* stream, void (*work)(void*), void* argument) {
  streams[static_cast<CUstream>(stream)].work.emplace_back([=] { work(argument); });
}

void stand_in_run(void* stream) { RunUntil(static_cast<CUstream>(stream), false); }

void stand_in_set_capturing(void* stream, bool capturing) {
  streams[static_cast<CUstream>(stream)].capturing = capturing;
}

void stand_in_place_stream(void* stream, int device) {
  streams[static_cast<CUstream>(stream)].context = &contexts[device];
}

void stand_in_crash(bool crashed) { is_crashed = crashed; }

CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }

CUresult cuGetErrorName(CUresult error, const char** name) {
  *name = error == CUDA_ERROR_NO_BINARY_FOR_GPU ? "CUDA_ERROR_NO_BINARY_FOR_GPU"
          : error == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS"
                                                : nullptr;
  return *name == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int index) {
  *device = index;
  return index == 0 || index == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = &contexts[device];
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  current[pushed++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  *context = current[--pushed];
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  constexpr uint32_t kFatbinMagic = 0xBA55ED50;
  if (*static_cast<const uint32_t*>(image) != kFatbinMagic) return CUDA_ERROR_INVALID_IMAGE;
  if (Mode() == "too-old") return CUDA_ERROR_NO_BINARY_FOR_GPU;
  if (pushed > 0) *module = reinterpret_cast<CUmodule>(current[pushed - 1]);
  return Unsafe();
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  *function = new CUfunc_st{reinterpret_cast<CUcontext>(module)};
  return std::string(name) == twinrun::cuda::kKernelName ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuMemAlloc(CUdeviceptr* pointer, size_t size) {
  // The first allocation is that of the check at first use.
  if (static bool has_room = true; !std::exchange(has_room, false) && Mode() == "full")
    return CUDA_ERROR_OUT_OF_MEMORY;
  *pointer = reinterpret_cast<CUdeviceptr>(Allocate(size));
  return Unsafe();
}

CUresult cuMemHostAlloc(void** pointer, size_t size, unsigned /*flags*/) {
  *pointer = Allocate(size);
  pinned[static_cast<const char*>(*pointer)] = size;
  return Unsafe();
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  if (IsPinned(from)) return Enqueue(stream, [=] { std::memcpy(Address(to), from, size); });
  const std::string staged(static_cast<const char*>(from), size);
  return Enqueue(stream, [=] { staged.copy(static_cast<char*>(Address(to)), size); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  counts.bytes_to_host += static_cast<int64_t>(size);
  // A copy to pageable memory makes its caller wait.
  if (!IsPinned(to)) ++counts.waits;
  return Enqueue(stream, [=] { std::memcpy(to, Address(from), size); });
}

CUresult cuLaunchKernel(CUfunction function, unsigned groups, unsigned grid_y, unsigned grid_z,
                        unsigned lanes, unsigned block_y, unsigned block_z, unsigned /*shared*/,
                        CUstream stream, void** arguments, void** /*extra*/) {
  if (groups == 0 || lanes != twinrun::cuda::kLanes || grid_y * grid_z * block_y * block_z != 1) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (pushed == 0 || function->context != current[pushed - 1]) return CUDA_ERROR_INVALID_HANDLE;
  ++counts.launches;
  return Enqueue(stream,
                 [groups, launch = *static_cast<const twinrun::cuda::Launch*>(arguments[0])] {
                   twinrun::testonly::LaneByLane().Run(launch, groups);
                   if (Mode() == "faulty") launch.pieces[launch.piece_count / 2].out->first ^= 1;
                 });
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  *stream = reinterpret_cast<CUstream>(new char);
  return Unsafe();
}

CUresult cuStreamDestroy(CUstream stream) {
  stand_in_run(stream);
  streams.erase(stream);
  delete reinterpret_cast<char*>(stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  *status =
      streams[stream].capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return Unsafe();
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  *event = {stream, false};
  return Enqueue(stream, [event] { event->passed = true; }, /*may_run_now=*/false);
}

CUresult cuEventQuery(CUevent event) {
  if (is_crashed) return CUDA_ERROR_ILLEGAL_ADDRESS;
  return Unsafe() != CUDA_SUCCESS || event->passed ? Unsafe() : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
  if (!event->passed) ++counts.waits;
  RunUntil(event->stream, event->passed);
  return cuEventQuery(event);
}
