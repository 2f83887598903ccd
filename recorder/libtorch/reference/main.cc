// twinrun-reference: the jobs that qualify a machine, a driver or a library with no Python.

#include <cstdio>
#include <string_view>

#include "recorder/libtorch/reference/training.h"

namespace {

int Refuse(const char* message) {
  std::fprintf(stderr, "%s\n", message);
  return 2;
}

}  // namespace

int main(int argc, char** argv) {
  twinrun::Audit audit;
  constexpr char kUsage[] = "Usage: twinrun-reference mlp|cnn|transformer fp32|bf16 cpu|cuda|auto";
  if (argc != 4) return Refuse(kUsage);
  const std::string_view precision = argv[2];
  const std::string_view device_name = argv[3];
  if ((precision != "fp32" && precision != "bf16") ||
      (device_name != "cpu" && device_name != "cuda" && device_name != "auto")) {
    return Refuse(kUsage);
  }
  const bool on_gpu = device_name != "cpu" && at::hasCUDA();
  if (device_name == "cuda" && !on_gpu) {
    return Refuse(
        "No GPU can be used. Check nvidia-smi, and that this program was built against a CUDA "
        "LibTorch.");
  }
  const at::Device device = on_gpu ? at::Device(at::kCUDA, 0) : at::Device(at::kCPU);
  at::manual_seed(0);
  auto task = twinrun::reference::MakeTask(
      argv[1], precision == "bf16" ? at::kBFloat16 : at::kFloat, device);
  if (!task) return Refuse(kUsage);
  twinrun::reference::Train(*task, device, audit);
}
