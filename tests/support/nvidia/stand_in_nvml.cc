// A stand-in for libnvidia-ml.so.1, with the real header's signatures.
//
// STAND_IN_GPUS lists the GPUs' models, with commas between them. The one at place N has the UUID
// "GPU-N0ab". A model that ends in "/mig" has two instances, "denied" is one that this process may
// not use, and "mismatch" stands for a driver that was upgraded with no restart.

#include <nvml.h>

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <sstream>
#include <string>

struct nvmlDevice_st {
  std::string name;
  std::string uuid;
};

namespace {

std::deque<nvmlDevice_st> devices;
unsigned physical = 0;

nvmlReturn_t Copy(const std::string& text, char* out, unsigned size) {
  if (text.size() >= size) return NVML_ERROR_INSUFFICIENT_SIZE;
  std::snprintf(out, size, "%s", text.c_str());
  return NVML_SUCCESS;
}

}  // namespace

nvmlReturn_t nvmlInit() {
  const char* given = std::getenv("STAND_IN_GPUS");
  std::istringstream list(given == nullptr ? "" : given);
  devices.clear();
  for (std::string name; std::getline(list, name, ',');) {
    if (name == "mismatch") return NVML_ERROR_LIB_RM_VERSION_MISMATCH;
    devices.push_back({name, "GPU-" + std::to_string(devices.size()) + "0ab"});
  }
  physical = devices.size();
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown() { return NVML_SUCCESS; }

const char* nvmlErrorString(nvmlReturn_t result) {
  return result == NVML_ERROR_LIB_RM_VERSION_MISMATCH ? "Driver/library version mismatch" : "Error";
}

nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned size) {
  return Copy("575.57.08", version, size);
}

nvmlReturn_t nvmlDeviceGetCount(unsigned* count) {
  *count = physical;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t* device) {
  if (index >= physical) return NVML_ERROR_INVALID_ARGUMENT;
  *device = &devices[index];
  if (devices[index].name == "lost") return NVML_ERROR_GPU_IS_LOST;
  return devices[index].name == "denied" ? NVML_ERROR_NO_PERMISSION : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned size) {
  return Copy(device->name, name, size);
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned size) {
  return Copy(device->uuid, uuid, size);
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t /*device*/, int* major, int* minor) {
  *major = 8;
  *minor = 9;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* mode, unsigned* pending) {
  if (!device->name.ends_with("/mig")) return NVML_ERROR_NOT_SUPPORTED;
  *mode = *pending = NVML_DEVICE_MIG_ENABLE;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t /*device*/, unsigned* count) {
  *count = 7;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index,
                                                 nvmlDevice_t* instance) {
  if (index != 1 && index != 4) return NVML_ERROR_NOT_FOUND;
  *instance = &devices.emplace_back(device->name + " 1g", "MIG-" + std::to_string(index));
  return NVML_SUCCESS;
}
