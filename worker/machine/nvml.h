// Asks NVIDIA's management library, which is loaded at run time, what GPUs the machine has.

#ifndef WORKER_MACHINE_NVML_H_
#define WORKER_MACHINE_NVML_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "twinrun/v1/fingerprint.pb.h"

namespace twinrun {

struct PhysicalGpu {
  v1::Gpu whole;
  // In MIG mode, CUDA can use only the instances.
  bool is_split = false;
  std::vector<v1::Gpu> instances = {};
};

struct InstalledGpus {
  std::string driver;
  // These are in the order of their PCI addresses.
  std::vector<PhysicalGpu> gpus;
  // Why each of those that are left out could not be described.
  std::vector<std::string> failures;
};

// Finds no GPUs if neither the library nor the driver is installed. It creates no CUDA context.
absl::StatusOr<InstalledGpus> FindInstalledGpus();

}  // namespace twinrun

#endif  // WORKER_MACHINE_NVML_H_
