#include "worker/probe/launch.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "platform/text.h"
#include "re2/re2.h"
#include "twinrun/v1/probe.pb.h"
#include "worker/probe/attachment.h"
#include "worker/probe/installation.h"

namespace twinrun {
namespace {

// These keep trackers from publishing an audit's runs. The probe handles scripts that override
// them.
constexpr std::pair<const char*, const char*> kOffline[] = {
    {"CLEARML_OFFLINE_MODE", "1"}, {"COMET_START_ONLINE", "0"}, {"NEPTUNE_MODE", "offline"},
    {"SWANLAB_MODE", "offline"},   {"WANDB_MODE", "offline"},
};

// Whether the variable describes a terminal, a login or a cluster rather than the job.
bool IsOfTheSession(std::string_view name) {
  static const RE2 pattern(
      "(?:CONDA|LC|SLURM|SSH|TWINRUN|XDG)_.*|_|COLUMNS|CUDA_VISIBLE_DEVICES|DISPLAY|HOSTNAME|LINES|"
      "NO_COLOR|OLDPWD|SHELL|SHLVL|(?:COLOR)?TERM|VIRTUAL_ENV");
  return RE2::FullMatch(name, pattern);
}

// Searches the command and its shell scripts for lacking variables. The probe sees only Python's.
std::vector<std::string> UsedByShell(const Launch& launch, const RunFolder& run) {
  std::string text;
  for (const std::string& word : launch.command) {
    absl::StrAppend(&text, word, "\n");
    if (word.ends_with(".sh")) text += ReadFile(run.Own(run.folder / word)).value_or("");
  }
  std::vector<std::string> used;
  std::ranges::copy_if(launch.lacking_variables, std::back_inserter(used), [&](const auto& name) {
    const std::string word = RE2::QuoteMeta(name);
    if (!absl::StrContains(text, name)) return false;
    return RE2::PartialMatch(text, RE2(R"(\$\{?)" + word + R"(\b)", RE2::Latin1)) &&
           !RE2::PartialMatch(text, RE2(R"(\b)" + word + R"(="?[^$"])", RE2::Latin1));
  });
  return used;
}

// Without a view, a script named by its absolute path is run from the copy too.
std::string InCopy(const std::string& word, const v1::Job& job, const RunFolder& run) {
  const fs::path path = word;
  std::error_code error;
  if (run.has_view() || !path.is_absolute() ||
      (path.extension() != ".py" && path.extension() != ".sh" && path.extension() != ".ipynb"))
    return word;
  const fs::path real = fs::weakly_canonical(path, error);
  if (error || !IsWithin(real, job.source().origin())) return word;
  const fs::path copy = run.root / real.lexically_relative(job.source().origin());
  return fs::exists(copy, error) ? copy.string() : word;
}

// Puts twinrun's own scripts into a command that needs one. `library` is the installation.
void AddOwnScript(const v1::Assignment& assignment, const fs::path& library,
                  std::vector<std::string>& command) {
  if (!assignment.plan().causes_to_fix().empty()) {
    command.insert(command.begin() + 1, {"-I", "-B", library / kPatchWriterFile});
    command.emplace_back("--");
    std::ranges::copy(assignment.job().spec().command(), std::back_inserter(command));
  } else if (command[0].ends_with(".ipynb")) {
    command.insert(command.begin(), {"python3", library / kNotebookRunnerFile});
  }
}

std::vector<std::string> TaskSupervisor(const Workspace& workspace, const fs::path& installation) {
  if (!workspace.has_slurm_tasks()) return {};
  utsname system = {};
  uname(&system);
  std::vector<std::string> words = {installation / kSupervisorFile,
                                    "task",
                                    std::string(1, static_cast<char>(workspace.run().protection)),
                                    workspace.run().top,
                                    workspace.scratch(),
                                    system.nodename};
  words.insert(words.end(), workspace.writable().begin(), workspace.writable().end());
  words.emplace_back("--");
  return words;
}

v1::ProbeConfig ConfigOf(const v1::Assignment& assignment, const Workspace& workspace,
                         const Launch& launch) {
  v1::ProbeConfig config;
  *config.mutable_plan() = assignment.plan();
  config.set_shares_files(assignment.workers() > 1);
  config.set_root(workspace.run().root.string());
  config.set_origin(OriginalRoot(assignment.job()).string());
  config.set_folder(workspace.run().folder.string());
  config.set_scratch(workspace.ScratchInRun().string());
  config.mutable_lacking_variables()->Add(launch.lacking_variables.begin(),
                                          launch.lacking_variables.end());
  for (const auto& [name, value] : assignment.job().spec().env()) config.add_given_variables(name);
  for (const std::string& word : launch.command) {
    const std::string path = word.substr(word.rfind('=') + 1);
    if (path.ends_with(".ipynb")) config.add_notebooks(ValidUtf8(path));
    if (path.starts_with('/')) config.add_named_paths(ValidUtf8(path));
  }
  for (const fs::path& path : workspace.writable()) config.add_writable(ValidUtf8(path.native()));
  return config;
}

}  // namespace

fs::path ProbeFolder(const fs::path& scratch) { return scratch / kProbeFolder; }

std::vector<std::string> CommandOf(const v1::Assignment& assignment) {
  const v1::RunPlan& plan = assignment.plan();
  const auto& words = plan.command().empty() ? assignment.job().spec().command() : plan.command();
  std::vector<std::string> command(words.begin(), words.end());
  std::ranges::copy(plan.arguments(), std::back_inserter(command));
  return command;
}

Environment EnvironmentOf(const v1::Assignment& assignment, Environment base) {
  base["PYTHONUNBUFFERED"] = "1";
  if (assignment.job().spec().audit() != v1::AUDIT_KIND_LAUNCH) {
    base["TWINRUN_SEED"] = absl::StrCat(assignment.plan().seed());
    for (const auto& [name, value] : kOffline) base[name] = value;
  }
  for (const auto& [name, value] : assignment.job().spec().env()) base[name] = value;
  for (const auto& [name, value] : assignment.plan().env()) base[name] = value;
  return base;
}

absl::StatusOr<Launch> PrepareLaunch(const v1::Assignment& assignment, const Workspace& workspace,
                                     const fs::path& installation, Launch given) {
  const v1::Job& job = assignment.job();
  const RunFolder& run = workspace.run();
  const fs::path& scratch = workspace.scratch();
  // The run uses a link, since PYTHONPATH and LD_PRELOAD cannot hold a path with a colon or space.
  // Folders that several hosts share lie in the user's home, whose own path may have one.
  const bool is_plain = installation.native().find_first_of(": ") == std::string::npos;
  const fs::path library =
      workspace.has_slurm_tasks() && is_plain ? installation : workspace.ScratchInRun() / "lib";
  if (const absl::Status made = MakeLink(installation, scratch / "lib");
      !absl::IsAlreadyExists(made))
    ABSL_RETURN_IF_ERROR(made);
  ABSL_RETURN_IF_ERROR(MakeFolders(ProbeFolder(scratch)));

  Launch launch = std::move(given);
  for (std::string& word : launch.command) word = InCopy(word, job, run);
  AddOwnScript(assignment, library, launch.command);
  // The reference program is built against the user's LibTorch, so it may be anywhere on PATH.
  const fs::path beside = installation.parent_path().parent_path() / "bin" / launch.command[0];
  if (!job.spec().reference().empty() && access(beside.c_str(), X_OK) == 0)
    launch.command[0] = beside;
  Environment& environment = launch.environment;
  environment["PWD"] = run.folder;
  const fs::path trackers = workspace.ScratchInRun() / "trackers";
  ABSL_RETURN_IF_ERROR(MakeFolders(scratch / "trackers"));
  for (const auto& [name, value] :
       {std::pair("WANDB_DIR", trackers.string()),
        {"COMET_OFFLINE_DIRECTORY", trackers / "comet"},
        {"MLFLOW_TRACKING_URI", "sqlite:///" + (trackers / "mlflow.db").string()}}) {
    if (!job.spec().env().contains(name)) environment[name] = value;
  }

  std::vector<std::string> kept = {"TMPDIR"};
  if (uint64_t run_id = 0; assignment.plan().scramble_memory() &&
                           absl::SimpleAtoi(assignment.lease().run_id(), &run_id)) {
    // glibc fills fresh memory with the complement of this. As floats, these bytes are near 1.
    environment["MALLOC_PERTURB_"] = absl::StrCat(0xff - 0x3c - run_id % 5);
    kept.emplace_back("MALLOC_PERTURB_");
  }
  for (const std::string& name : job.source().variables()) {
    if (!environment.contains(name) && !IsOfTheSession(name) &&
        !IsSetWithProbe(name, assignment.plan()))
      launch.lacking_variables.push_back(name);
  }
  if (!launch.lacking_variables.empty()) launch.lacked_by_shell = UsedByShell(launch, run);
  if (workspace.has_slurm_tasks())
    ABSL_RETURN_IF_ERROR(WriteFile(ProbeFolder(scratch) / kEndTasksFile, ""));
  ABSL_ASSIGN_OR_RETURN(launch.own_settings,
                        AttachProbe(ConfigOf(assignment, workspace, launch),
                                    {.folder = ProbeFolder(scratch),
                                     .folder_in_run = ProbeFolder(workspace.ScratchInRun()),
                                     .library = library,
                                     .kept_variables = kept,
                                     .logs_misses = !run.lacking.empty(),
                                     .keeps_to_gpus = launch.keeps_to_gpus,
                                     .task_supervisor = TaskSupervisor(workspace, installation)},
                                    environment));
  return launch;
}

void NoteLaunch(const Launch& launch, ProbeNotes& notes, v1::Fingerprint& fingerprint) {
  for (const v1::Setting setting : launch.own_settings) {
    v1::Observation own;
    own.set_kind(v1::Observation::KIND_SETTING_OWN);
    own.set_setting(setting);
    notes.Observe(own);
  }
  for (const std::string& name : launch.lacked_by_shell)
    notes.Observe(v1::Observation::KIND_LACKED, "$" + name);
  for (const auto& [name, value] : launch.environment) {
    if (CanChangeBits(name)) (*fingerprint.mutable_environment())[name] = ValidUtf8(value);
  }
}

Environment OwnEnvironment() {
  Environment environment;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    environment.insert(
        std::pair<std::string, std::string>(absl::StrSplit(*variable, absl::MaxSplits('=', 1))));
  }
  return environment;
}

Environment MinimalEnvironment() {
  static constexpr std::string_view kNeeded[] = {"HOME",    "LANG", "LC_ALL", "LD_LIBRARY_PATH",
                                                 "LOGNAME", "PATH", "USER"};
  Environment environment = OwnEnvironment();
  // These say how this machine's network is to be used, which no submitter can know.
  static const RE2 of_the_network("(?:NCCL|GLOO|UCX|FI)_.*");
  std::erase_if(environment, [](const auto& variable) {
    return std::ranges::count(kNeeded, variable.first) == 0 &&
           !RE2::FullMatch(variable.first, of_the_network);
  });
  return environment;
}

bool CanChangeBits(std::string_view variable) {
  // Whole names are matched, never prefixes, so that no secret is recorded under a similar name.
  static constexpr std::string_view kNames[] = {"ATEN_CPU_CAPABILITY",
                                                "CUBLAS_WORKSPACE_CONFIG",
                                                "CUDA_LAUNCH_BLOCKING",
                                                "CUDA_VISIBLE_DEVICES",
                                                "DNNL_MAX_CPU_ISA",
                                                "FLASH_ATTENTION_DETERMINISTIC",
                                                "JAX_DEFAULT_MATMUL_PRECISION",
                                                "JAX_ENABLE_X64",
                                                "JAX_PLATFORMS",
                                                "KERAS_BACKEND",
                                                "MKL_CBWR",
                                                "MKL_DYNAMIC",
                                                "MKL_ENABLE_INSTRUCTIONS",
                                                "MKL_NUM_THREADS",
                                                "NCCL_ALGO",
                                                "NCCL_COLLNET_ENABLE",
                                                "NCCL_MAX_NCHANNELS",
                                                "NCCL_MIN_NCHANNELS",
                                                "NCCL_NVLS_ENABLE",
                                                "NCCL_PROTO",
                                                "NVIDIA_TF32_OVERRIDE",
                                                "OMP_DYNAMIC",
                                                "OMP_NUM_THREADS",
                                                "ONEDNN_DEFAULT_FPMATH_MODE",
                                                "ONEDNN_MAX_CPU_ISA",
                                                "OPENBLAS_CORETYPE",
                                                "OPENBLAS_NUM_THREADS",
                                                "PYTHONHASHSEED",
                                                "PYTORCH_ALLOC_CONF",
                                                "PYTORCH_CUDA_ALLOC_CONF",
                                                "TF_CUDNN_USE_AUTOTUNE",
                                                "TF_DETERMINISTIC_OPS",
                                                "TF_ENABLE_ONEDNN_OPTS",
                                                "TF_NUM_INTEROP_THREADS",
                                                "TF_NUM_INTRAOP_THREADS",
                                                "TF_USE_LEGACY_KERAS",
                                                "TF_XLA_FLAGS",
                                                "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
                                                "TORCH_BLAS_PREFER_CUBLASLT",
                                                "TORCH_CUDNN_SDPA_DEPRIORITIZED",
                                                "TORCHINDUCTOR_MAX_AUTOTUNE",
                                                "XLA_FLAGS"};
  return std::ranges::count(kNames, variable) > 0;
}

}  // namespace twinrun
