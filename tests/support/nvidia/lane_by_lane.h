// Runs the GPU kernel's own source on the CPU.

#ifndef TESTS_SUPPORT_NVIDIA_LANE_BY_LANE_H_
#define TESTS_SUPPORT_NVIDIA_LANE_BY_LANE_H_

#include <cstdint>
#include <cstring>

#include "recorder/cuda/kernel.h"

namespace twinrun::testonly {

// A GPU keeps no order among lanes or groups. Running them both ways shows a phase in which one
// lane reads what another writes.
struct LaneByLane {
  bool backwards = false;

  template <typename Function>
  void Phase(Function function) const {
    for (uint32_t i = 0; i < cuda::kLanes; ++i) function(backwards ? cuda::kLanes - 1 - i : i);
  }

  void Run(const cuda::Launch& launch, uint32_t groups) const {
    for (uint32_t i = 0; i < groups; ++i) {
      // Shared memory starts with whatever the last group left.
      cuda::Shared shared;
      std::memset(&shared, backwards ? 0x5a : 0xc3, sizeof shared);
      cuda::DigestChunks(*this, backwards ? groups - 1 - i : i, launch, shared);
    }
  }
};

}  // namespace twinrun::testonly

#endif  // TESTS_SUPPORT_NVIDIA_LANE_BY_LANE_H_
