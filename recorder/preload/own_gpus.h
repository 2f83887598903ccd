// Keeps a run on the GPUs that it was given. Scripts and launchers set CUDA_VISIBLE_DEVICES to
// numbers from 0, which on a shared machine would be another run's.

#ifndef RECORDER_PRELOAD_OWN_GPUS_H_
#define RECORDER_PRELOAD_OWN_GPUS_H_

#include <array>
#include <string_view>

namespace twinrun::preload {

inline constexpr std::string_view kGpusVariable = "CUDA_VISIBLE_DEVICES=";
using GpusText = std::array<char, 4096>;

// Returns false if that value of the variable can stand. Otherwise it takes each number for a place
// among the run's own GPUs, and fills `variable` with the name and the value to set instead.
bool KeepToOwnGpus(std::string_view value, GpusText& variable);

}  // namespace twinrun::preload

#endif  // RECORDER_PRELOAD_OWN_GPUS_H_
