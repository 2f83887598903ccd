#include "worker/machine/nvml.h"

#include <dlfcn.h>
#include <nvml.h>
#include <unistd.h>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "platform/text.h"

namespace twinrun {
namespace {

// nvml.h turns some names into those of later versions, such as nvmlInit_v2.
#define TWINRUN_QUOTE(name) #name
#define TWINRUN_NVML(library, name, ...) \
  Call<decltype(name)>(library, TWINRUN_QUOTE(name) __VA_OPT__(, ) __VA_ARGS__)

template <typename Function, typename... Arguments>
absl::Status Call(void* library, const char* name, Arguments... arguments) {
  auto* function = reinterpret_cast<Function*>(dlsym(library, name));
  if (function == nullptr) return absl::NotFoundError(absl::StrCat("it lacks ", name));
  const nvmlReturn_t result = function(arguments...);
  if (result == NVML_SUCCESS) return absl::OkStatus();
  auto* describe = reinterpret_cast<decltype(&nvmlErrorString)>(dlsym(library, "nvmlErrorString"));
  return {result == NVML_ERROR_NO_PERMISSION ? absl::StatusCode::kPermissionDenied
                                             : absl::StatusCode::kUnavailable,
          absl::StrCat(name, ": ", describe == nullptr ? "it failed" : describe(result))};
}

absl::Status Identify(void* library, nvmlDevice_t device, v1::Gpu& gpu) {
  char name[NVML_DEVICE_NAME_V2_BUFFER_SIZE] = {};
  char uuid[NVML_DEVICE_UUID_V2_BUFFER_SIZE] = {};
  ABSL_RETURN_IF_ERROR(TWINRUN_NVML(library, nvmlDeviceGetName, device, name, sizeof name));
  ABSL_RETURN_IF_ERROR(TWINRUN_NVML(library, nvmlDeviceGetUUID, device, uuid, sizeof uuid));
  gpu.set_name(ValidUtf8(name));
  gpu.set_uuid(ValidUtf8(uuid));
  return absl::OkStatus();
}

absl::StatusOr<PhysicalGpu> Describe(void* library, nvmlDevice_t device) {
  PhysicalGpu gpu;
  ABSL_RETURN_IF_ERROR(Identify(library, device, gpu.whole));
  int major = 0;
  int minor = 0;
  ABSL_RETURN_IF_ERROR(
      TWINRUN_NVML(library, nvmlDeviceGetCudaComputeCapability, device, &major, &minor));
  gpu.whole.set_compute_capability(absl::StrCat(major, ".", minor));

  unsigned mode = 0;
  unsigned pending = 0;
  // This fails for a GPU that has no such mode.
  gpu.is_split = TWINRUN_NVML(library, nvmlDeviceGetMigMode, device, &mode, &pending).ok() &&
                 mode == NVML_DEVICE_MIG_ENABLE;
  if (!gpu.is_split) return gpu;
  unsigned most_instances = 0;
  ABSL_RETURN_IF_ERROR(
      TWINRUN_NVML(library, nvmlDeviceGetMaxMigDeviceCount, device, &most_instances));
  for (unsigned index = 0; index < most_instances; ++index) {
    nvmlDevice_t instance = nullptr;
    // This fails for an index that has no instance.
    if (!TWINRUN_NVML(library, nvmlDeviceGetMigDeviceHandleByIndex, device, index, &instance).ok())
      continue;
    ABSL_RETURN_IF_ERROR(Identify(library, instance, gpu.instances.emplace_back(gpu.whole)));
  }
  return gpu;
}

}  // namespace

absl::StatusOr<InstalledGpus> FindInstalledGpus() {
  InstalledGpus installed;
  void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  if (library == nullptr) {
    if (access("/dev/nvidiactl", F_OK) != 0) return installed;
    return absl::NotFoundError("the driver is there, and libnvidia-ml.so.1 is not");
  }
  ABSL_RETURN_IF_ERROR(TWINRUN_NVML(library, nvmlInit));
  const absl::Cleanup shut_down = [&] { TWINRUN_NVML(library, nvmlShutdown).IgnoreError(); };
  char driver[NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE] = {};
  ABSL_RETURN_IF_ERROR(TWINRUN_NVML(library, nvmlSystemGetDriverVersion, driver, sizeof driver));
  installed.driver = ValidUtf8(driver);
  unsigned count = 0;
  ABSL_RETURN_IF_ERROR(TWINRUN_NVML(library, nvmlDeviceGetCount, &count));
  for (unsigned index = 0; index < count; ++index) {
    nvmlDevice_t device = nullptr;
    const absl::Status status = TWINRUN_NVML(library, nvmlDeviceGetHandleByIndex, index, &device);
    // Such a GPU belongs to another job, as under Slurm, and CUDA does not count it.
    if (absl::IsPermissionDenied(status)) continue;
    absl::StatusOr<PhysicalGpu> gpu = status.ok() ? Describe(library, device) : status;
    if (gpu.ok()) {
      installed.gpus.push_back(*std::move(gpu));
    } else {
      installed.failures.push_back(absl::StrCat("GPU ", index, " (", gpu.status().message(), ")"));
    }
  }
  return installed;
}

}  // namespace twinrun
