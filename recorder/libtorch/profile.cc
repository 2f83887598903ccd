#include "recorder/libtorch/profile.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <ATen/core/Tensor.h>
#include <ATen/record_function.h>
#include <torch/version.h>

#include <map>
#include <memory>
#include <string_view>

#include "recorder/libtorch/gpus.h"
#include "recorder/libtorch/session.h"

namespace twinrun::libtorch {
namespace {

using Fields = std::map<std::string, std::string>;

// The CPU's generator ignores this bit of a seed but remembers it, which tells the profile's seed
// from the same number given by the program.
constexpr uint64_t kProfileMark = uint64_t{1} << 32;

GeneratorState ReadGenerator(std::string name, c10::Device device) {
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const std::scoped_lock lock(generator.mutex());
  const at::Tensor state = generator.get_state();
  return {std::move(name),
          {static_cast<const char*>(state.const_data_ptr()), state.nbytes()},
          generator.current_seed()};
}

// Returns torch's settings, with the names and the values that the Python probe gives them.
Fields Settings() {
  const at::Context& context = at::globalContext();
  const auto truth = [](bool value) { return value ? "True" : "False"; };
  Fields settings = {
      {"threads", std::to_string(at::get_num_threads())},
      {"default_dtype",
       "torch." + std::string(c10::getDtypeNames(c10::get_default_dtype_as_scalartype()).first)},
      {"deterministic_algorithms", truth(context.deterministicAlgorithms())},
      {"deterministic_algorithms.warn_only", truth(context.deterministicAlgorithmsWarnOnly())},
      {"cudnn.enabled", truth(context.userEnabledCuDNN())},
      {"cudnn.deterministic", truth(context.deterministicCuDNN())},
      {"cudnn.benchmark", truth(context.benchmarkCuDNN())},
      {"cuda.flash_sdp_enabled", truth(context.userEnabledFlashSDP())},
      {"cuda.mem_efficient_sdp_enabled", truth(context.userEnabledMemEfficientSDP())},
      {"cuda.cudnn_sdp_enabled", truth(context.userEnabledCuDNNSDP())},
      {"mkldnn.enabled", truth(context.userEnabledMkldnn())},
      {"mkldnn.deterministic", truth(context.deterministicMkldnn())}};
#if TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= 210
  using enum at::Float32Op;
  for (const auto& [name, op] :
       {std::pair("cuda.matmul", MATMUL), {"cudnn.conv", CONV}, {"cudnn.rnn", RNN}}) {
    settings[std::string(name) + ".fp32_precision"] =
        at::precision2str(context.float32Precision(at::Float32Backend::CUDA, op));
  }
  constexpr auto kAllowed = at::CuBLASReductionOption::AllowReducedPrecisionWithSplitK;
  settings["cuda.matmul.allow_fp16_reduced_precision_reduction"] =
      truth(context.allowFP16ReductionCuBLAS() == kAllowed);
  settings["cuda.matmul.allow_bf16_reduced_precision_reduction"] =
      truth(context.allowBF16ReductionCuBLAS() == kAllowed);
  settings["cuda.matmul.allow_fp16_accumulation"] = truth(context.allowFP16AccumulationCuBLAS());
#endif
  try {
    settings["cudnn.allow_tf32"] = truth(context.allowTF32CuDNN());
    settings["cuda.matmul.allow_tf32"] = truth(context.allowTF32CuBLAS());
    constexpr const char* kPrecisions[] = {"highest", "high", "medium"};
    settings["float32_matmul_precision"] =
        kPrecisions[static_cast<int>(context.float32MatmulPrecision())];
  } catch (const c10::Error&) {
    settings["tf32"] = "set for each operator, through fp32_precision";
  }
  return settings;
}

bool Enforces(const char* setting) { return Plan("/settings", setting); }

void ObserveSetting(const char* kind, const char* setting) {
  Message().Add("/observation/kind", kind).Add("/observation/setting", setting).Send();
}

// With warnings only, torch picks cuDNN's attention and lets the backward pass of any other race.
void BeStrictInAttention() {
  struct Strict : at::ObserverContext {
    Strict() { at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/false); }
    ~Strict() override { at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/true); }
  };
  const auto start = [](const at::RecordFunction& call) -> std::unique_ptr<at::ObserverContext> {
    const at::Context& context = at::globalContext();
    const bool only_warns =
        context.deterministicAlgorithms() && context.deterministicAlgorithmsWarnOnly();
    const bool is_attention =
        std::string_view(call.name()).find("scaled_dot_product") != std::string_view::npos;
    return only_warns && is_attention ? std::make_unique<Strict>() : nullptr;
  };
  at::addGlobalCallback(at::RecordFunctionCallback(start).scopes({at::RecordScope::FUNCTION}));
}

}  // namespace

std::vector<GeneratorState> ReadGenerators() {
  std::vector<GeneratorState> states = {ReadGenerator("torch", at::kCPU)};
  for (const int index : GpusInUse()) {
    const c10::Device device(at::kCUDA, static_cast<c10::DeviceIndex>(index));
    states.push_back(ReadGenerator("torch." + device.str(), device));
  }
  return states;
}

Profile::Profile()
    : pins_algorithms_(Plan("/pins", "KIND_DETERMINISTIC_ALGORITHMS")),
      pins_one_thread_(Plan("/pins", "KIND_ONE_THREAD")) {
  at::Context& context = at::globalContext();
  unseeded_ = !Plan("/pins", "KIND_GENERATOR");
  if (Enforces("SETTING_TORCH_SEED") || !unseeded_) {
    at::manual_seed(recorder().session_seed(recorder().session) | kProfileMark);
  }
  first_ = ReadGenerators()[0];
  if (Enforces("SETTING_DETERMINISTIC_ALGORITHMS")) {
    context.setDeterministicAlgorithms(true, /*warn_only=*/Plan("/lenient"));
  }
  if (Enforces("SETTING_CUDNN")) {
    context.setDeterministicCuDNN(true);
    context.setBenchmarkCuDNN(false);
  }
  if (Enforces("SETTING_THREADS")) {
    // This also stops MKL from choosing a count for each call.
    threads_ = at::get_num_threads();
    at::set_num_threads(threads_);
  }
  if (Plan("/vary", "FACTOR_CUDNN_BENCHMARK")) context.setBenchmarkCuDNN(true);
  if (Plan("/vary", "FACTOR_TF32")) context.setAllowTF32CuBLAS(!context.allowTF32CuBLAS());
  if (Plan("/vary", "FACTOR_CUDNN_TF32")) context.setAllowTF32CuDNN(!context.allowTF32CuDNN());
  if (pins_algorithms_ || (Enforces("SETTING_DETERMINISTIC_ALGORITHMS") && Plan("/lenient")))
    BeStrictInAttention();
  HoldPins();
}

void Profile::HoldPins() const {
  if (pins_algorithms_) {
    at::Context& context = at::globalContext();
    context.setDeterministicAlgorithms(true, /*warn_only=*/true);
    context.setDeterministicFillUninitializedMemory(false);
    context.setDeterministicCuDNN(true);
    context.setBenchmarkCuDNN(false);
  }
  if (pins_one_thread_ && at::get_num_threads() != 1) at::set_num_threads(1);
}

void Profile::Describe() const {
  const std::string software = "/fingerprint/software/";
  Message note;
  note.Add(software + "torch", TORCH_VERSION)
      .Add(software + "torch_cpu_capability", at::get_cpu_capability());
  for (const char* name : {"cuda", "cudnn", "cublas", "nccl"})
    note.Add(software + name, recorder().library_version(name));
  const std::vector<int> gpus = GpusInUse();
  for (size_t i = 0; i < gpus.size(); ++i)
    DescribeGpu(gpus[i], software + "gpus/" + std::to_string(i), note);
  for (const auto& [name, value] : Settings()) note.Add("/fingerprint/settings/" + name, value);
  note.Send();

  const GeneratorState now = ReadGenerators()[0];
  if (Enforces("SETTING_TORCH_SEED") && IsUnseeded(now) && now.state != first_.state)
    ObserveSetting("KIND_UNSEEDED_DRAW", "SETTING_TORCH_SEED");
  if (threads_ != 0 && threads_ != at::get_num_threads())
    ObserveSetting("KIND_SETTING_OWN", "SETTING_THREADS");
  // Only Python has a hash seed, so a C++ program never lacks one.
  ObserveSetting("KIND_SETTING_OWN", "SETTING_HASH_SEED");
}

}  // namespace twinrun::libtorch
