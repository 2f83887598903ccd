// A stand-in for libcuda.so.1, with two devices whose memory is the host's. It has the real
// header's signatures, runs the kernel lane by lane, and refuses what the real one would.
//
// Work that is queued on a stream runs only when something waits for it. The variable STAND_IN_CUDA
// changes that. With "eager", work runs at once, as it must where the other operators are really
// the CPU's, but its events still pass only when they are waited for. With "faulty" the kernel also
// gets one bit wrong, and with "too-old" it does not load.

#ifndef TESTS_SUPPORT_NVIDIA_STAND_IN_CUDA_H_
#define TESTS_SUPPORT_NVIDIA_STAND_IN_CUDA_H_

#include <cstdint>

extern "C" {

struct StandInCounts {
  int64_t launches;
  int64_t waits;
  int64_t allocations;
  int64_t bytes_to_host;
};

const StandInCounts* stand_in_counts();
// Stands for one of training's own operators.
void stand_in_enqueue(void* stream, void (*work)(void*), void* argument);
// Runs all that is queued on the stream, as the device would in time.
void stand_in_run(void* stream);
void stand_in_set_capturing(void* stream, bool capturing);
// Each stream is of one device. One that is not named here is of the first that uses it.
void stand_in_place_stream(void* stream, int device);
// Every later wait fails, as after a fault in any kernel.
void stand_in_crash(bool crashed);
}

#endif  // TESTS_SUPPORT_NVIDIA_STAND_IN_CUDA_H_
