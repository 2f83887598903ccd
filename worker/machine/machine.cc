#include "worker/machine/machine.h"

#include <sched.h>
#include <sys/utsname.h>

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "platform/crypto/sha256.h"
#include "platform/files.h"
#include "platform/text.h"
#include "recorder/digest/instruction_set.h"
#include "worker/machine/nvml.h"
#include "worker/machine/visible_gpus.h"

namespace twinrun {
namespace {

constexpr size_t kIdLength = 16;

// Hypervisors hide the model behind a name such as "AMD EPYC", so its numbers are added.
std::string CpuModel() {
  std::map<std::string, std::string> fields;
  const std::string text = ReadFile("/proc/cpuinfo", 0, 4096).value_or("");
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    const std::pair<std::string_view, std::string_view> field =
        absl::StrSplit(line, absl::MaxSplits(':', 1));
    fields.emplace(absl::StripAsciiWhitespace(field.first),
                   absl::StripAsciiWhitespace(field.second));
  }
  return ValidUtf8(absl::StrCat(fields["model name"], " (family ", fields["cpu family"], ", model ",
                                fields["model"], ")"));
}

bool IsNumericPackage(std::string_view name) {
  static constexpr std::string_view kNames[] = {"mkl", "numpy", "scipy", "torchvision", "triton"};
  return name.starts_with("nvidia-") || std::ranges::count(kNames, name) > 0;
}

void AddGpus(const Environment& environment, v1::Machine& machine) {
  const absl::StatusOr<InstalledGpus> installed = FindInstalledGpus();
  if (!installed.ok()) {
    return machine.set_gpu_problem(ValidUtf8(absl::StrCat(
        "NVML fails (", installed.status().message(), "). Check that nvidia-smi works.")));
  }
  machine.set_gpu_driver(installed->driver);
  if (!installed->failures.empty()) {
    machine.set_gpu_problem(
        ValidUtf8(absl::StrCat("NVML cannot reach ", absl::StrJoin(installed->failures, ", "),
                               ". Check what nvidia-smi says of it.")));
    // Nothing tells whether CUDA still counts a lost GPU, so a number could mean another job's.
    const auto list = environment.find("CUDA_VISIBLE_DEVICES");
    if (list != environment.end() && !absl::StrContains(list->second, '-')) return;
  }
  const absl::StatusOr<std::vector<v1::Gpu>> visible = VisibleGpus(installed->gpus, environment);
  if (!visible.ok()) return machine.set_gpu_problem(visible.status().message());
  machine.mutable_gpus()->Assign(visible->begin(), visible->end());
}

}  // namespace

v1::Machine DescribeMachine(const Environment& environment) {
  v1::Machine machine;
  machine.set_cpu_model(CpuModel());
  machine.set_instruction_set(BestInstructionSet().name);
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) machine.set_cores(CPU_COUNT(&cores));
  AddGpus(environment, machine);
  utsname system = {};
  uname(&system);
  machine.set_host(ValidUtf8(system.nodename));
  machine.set_kernel(ValidUtf8(system.release));

  Sha256 id;
  id.AddField(machine.cpu_model()).AddField(machine.instruction_set());
  id.AddField(absl::StrCat(machine.cores())).AddField(machine.gpu_driver());
  std::set<std::string> models;
  for (const v1::Gpu& gpu : machine.gpus()) models.insert(gpu.name());
  for (const std::string& model : models) id.AddField(model);
  machine.set_id(id.Hex().substr(0, kIdLength));
  return machine;
}

std::map<std::string, int> GpuNumbers() {
  const InstalledGpus installed = FindInstalledGpus().value_or(InstalledGpus());
  std::map<std::string, int> numbers;
  for (const PhysicalGpu& gpu : installed.gpus) {
    if (!installed.failures.empty() || gpu.is_split ||
        gpu.whole.name() != installed.gpus[0].whole.name())
      return {};
    numbers.emplace(gpu.whole.uuid(), numbers.size());
  }
  return numbers;
}

std::string StackId(const v1::Fingerprint& fingerprint) {
  const v1::Software& software = fingerprint.software();
  if (!fingerprint.has_software()) return "";
  Sha256 id;
  for (const std::string* field : {&fingerprint.machine().id(), &software.python(),
                                   &software.torch(), &software.torch_commit(), &software.cuda(),
                                   &software.cudnn(), &software.cublas(), &software.nccl()}) {
    id.AddField(*field);
  }
  for (const v1::Gpu& gpu : software.gpus()) id.AddField(gpu.name());
  std::map<std::string, std::string> versions;
  for (const auto& [name, version] : software.packages()) {
    if (IsNumericPackage(name)) versions[name] = version;
  }
  // Only libraries that torch always loads count, since the rest depend on how far the run got.
  for (const auto& [name, build] : software.libraries()) {
    if (name.starts_with("libtorch_cpu") || name.starts_with("libtorch_cuda."))
      versions[name] = build;
  }
  // These count only where they are set, so that the stacks of torch keep their ids.
  for (const auto& [name, version] : {std::pair(" tensorflow", software.tensorflow()),
                                      {" jax", software.jax()},
                                      {" xla", software.xla()},
                                      {" keras", software.keras()},
                                      {" flags", software.compiler_flags()}}) {
    if (!version.empty()) versions[name] = version;
  }
  for (const auto& [name, version] : versions) id.AddField(name).AddField(version);
  return id.Hex().substr(0, kIdLength);
}

}  // namespace twinrun
