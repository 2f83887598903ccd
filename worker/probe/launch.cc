#include "worker/probe/launch.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "google/protobuf/json/json.h"
#include "platform/text.h"
#include "re2/re2.h"
#include "recorder/preload/file_log.h"
#include "recorder/preload/settings.h"
#include "recorder/session/contract.h"
#include "twinrun/v1/probe.pb.h"
#include "worker/probe/installation.h"

namespace twinrun {
namespace {

using preload::Tag;

std::string Lookup(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found == environment.end() ? "" : found->second;
}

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

// The plan in version 1 of the contract, which LibTorch programs built with that version read.
std::string PlainPlan(const v1::RunPlan& plan, const fs::path& recorder) {
  std::string text = absl::StrCat("version 1\nrecorder ", recorder.string(), "\nseed ", plan.seed(),
                                  "\n", v1::Level_Name(plan.level()), "\n");
  for (const int setting : plan.settings()) absl::StrAppend(&text, v1::Setting_Name(setting), "\n");
  for (const v1::Pin& pin : plan.pins())
    absl::StrAppend(&text, "PIN_", v1::Pin::Kind_Name(pin.kind()), "\n");
  absl::StrAppend(&text, v1::Factor_Name(plan.vary()), "\n", plan.lenient() ? "lenient\n" : "",
                  plan.record_starts() ? "record_starts\n" : "");
  if (plan.has_replay()) {
    absl::StrAppend(&text, "first_step ", plan.replay().first_step(), "\nlast_step ",
                    plan.replay().last_step(), "\n");
  }
  return text;
}

absl::Status WriteProbeConfig(const v1::Assignment& assignment, const Workspace& workspace,
                              const fs::path& library, const Launch& launch) {
  const v1::RunPlan& plan = assignment.plan();
  const fs::path folder = ProbeFolder(workspace.scratch());
  v1::ProbeConfig config;
  config.set_version(session::kVersion);
  *config.mutable_plan() = plan;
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
  google::protobuf::json::PrintOptions options;
  options.preserve_proto_field_names = true;
  options.always_print_fields_with_no_presence = true;
  std::string json;
  ABSL_RETURN_IF_ERROR(google::protobuf::json::MessageToJsonString(config, &json, options));
  ABSL_RETURN_IF_ERROR(WriteFile(folder / session::kConfigFile, json));
  ABSL_RETURN_IF_ERROR(MakeLink(library / kRecorderFile, folder / session::kRecorderLink));
  ABSL_RETURN_IF_ERROR(WriteFile(folder / "plan", PlainPlan(plan, library / kRecorderFile)));
  for (const char* name : {session::kNotesFile, preload::kFileLog, preload::kSeenFile})
    ABSL_RETURN_IF_ERROR(WriteFile(folder / name, ""));
  const fs::path seen = folder / preload::kSeenFile;
  if (truncate(seen.c_str(), preload::kSeenSlots * sizeof(uint64_t)) != 0)
    return FileError("make", seen);
  return SetStopStep(workspace.scratch(), plan.stop_after());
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
  base["TWINRUN_SEED"] = absl::StrCat(assignment.plan().seed());
  for (const auto& [name, value] : kOffline) base[name] = value;
  for (const auto& [name, value] : assignment.job().spec().env()) base[name] = value;
  for (const auto& [name, value] : assignment.plan().env()) base[name] = value;
  return base;
}

absl::StatusOr<Launch> PrepareLaunch(const v1::Assignment& assignment, const Workspace& workspace,
                                     const fs::path& installation, Environment given) {
  const v1::Job& job = assignment.job();
  const RunFolder& run = workspace.run();
  const fs::path& scratch = workspace.scratch();
  // The run uses a link, since PYTHONPATH and LD_PRELOAD cannot hold a path with a colon or space.
  const fs::path library = workspace.ScratchInRun() / "lib";
  if (const absl::Status made = MakeLink(installation, scratch / "lib");
      !absl::IsAlreadyExists(made))
    ABSL_RETURN_IF_ERROR(made);
  ABSL_RETURN_IF_ERROR(MakeFolders(ProbeFolder(scratch)));

  Launch launch = {.command = CommandOf(assignment), .environment = std::move(given)};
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

  std::string settings;
  const auto add_setting = [&](Tag tag, std::string_view value) {
    settings.append(1, static_cast<char>(tag)).append(value).push_back('\0');
  };
  const auto keep = [&](const std::string& name, const std::string& value) {
    environment[name] = value;
    add_setting(Tag::kDefault, absl::StrCat(name, "=", value));
  };
  const auto enforce = [&](v1::Setting setting, const std::string& name, bool own,
                           const std::string& value) {
    if (std::ranges::count(assignment.plan().settings(), setting) == 0) return;
    if (own) launch.own_settings.push_back(setting);
    keep(name, own ? environment[name] : value);
  };
  keep(session::kFolderVariable, ProbeFolder(workspace.ScratchInRun()));
  keep("TMPDIR", Lookup(environment, "TMPDIR"));
  uint32_t hash_seed = 0;
  enforce(v1::SETTING_HASH_SEED, "PYTHONHASHSEED",
          absl::SimpleAtoi(Lookup(environment, "PYTHONHASHSEED"), &hash_seed),
          absl::StrCat(assignment.plan().seed()));
  if (uint64_t run_id = 0; assignment.plan().scramble_memory() &&
                           absl::SimpleAtoi(assignment.lease().run_id(), &run_id)) {
    // glibc fills fresh memory with the complement of this. As floats, these bytes are near 1.
    keep("MALLOC_PERTURB_", absl::StrCat(0xff - 0x3c - run_id % 5));
  }
  const std::string cublas = Lookup(environment, "CUBLAS_WORKSPACE_CONFIG");
  enforce(v1::SETTING_CUBLAS_WORKSPACE, "CUBLAS_WORKSPACE_CONFIG",
          cublas == ":4096:8" || cublas == ":16:8", ":4096:8");
  for (const auto& [name, path] : {std::pair("PYTHONPATH", library / kBootFolder),
                                   std::pair("LD_PRELOAD", library / kPreloadFile)}) {
    std::string& list = environment[name];
    list = absl::StrCat(path.string(), list.empty() ? "" : ":", list);
    add_setting(Tag::kPrepend, absl::StrCat(name, "=", path.string()));
  }
  if (!run.lacking.empty()) add_setting(Tag::kLogMisses, "");
  for (const std::string& name : job.source().variables()) {
    if (!environment.contains(name) && !IsOfTheSession(name))
      launch.lacking_variables.push_back(name);
  }
  if (!launch.lacking_variables.empty()) launch.lacked_by_shell = UsedByShell(launch, run);
  ABSL_RETURN_IF_ERROR(WriteProbeConfig(assignment, workspace, library, launch));
  ABSL_RETURN_IF_ERROR(WriteFile(ProbeFolder(scratch) / preload::kSettingsFile, settings));
  return launch;
}

absl::Status SetStopStep(const fs::path& scratch, int64_t step) {
  // The file is overwritten rather than replaced, since the probe has it mapped.
  const fs::path path = ProbeFolder(scratch) / session::kStopFile;
  ABSL_ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY | O_CREAT));
  return WriteAt(file, path, 0, {reinterpret_cast<const char*>(&step), sizeof step});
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
  std::erase_if(environment, [](const auto& variable) {
    return std::ranges::count(kNeeded, variable.first) == 0;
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
                                                "KERAS_BACKEND",
                                                "MKL_CBWR",
                                                "MKL_DYNAMIC",
                                                "MKL_ENABLE_INSTRUCTIONS",
                                                "MKL_NUM_THREADS",
                                                "NCCL_ALGO",
                                                "NCCL_PROTO",
                                                "NVIDIA_TF32_OVERRIDE",
                                                "OMP_DYNAMIC",
                                                "OMP_NUM_THREADS",
                                                "ONEDNN_DEFAULT_FPMATH_MODE",
                                                "ONEDNN_MAX_CPU_ISA",
                                                "OPENBLAS_CORETYPE",
                                                "OPENBLAS_NUM_THREADS",
                                                "PYTHONHASHSEED",
                                                "PYTORCH_CUDA_ALLOC_CONF",
                                                "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
                                                "TORCHINDUCTOR_MAX_AUTOTUNE"};
  return std::ranges::count(kNames, variable) > 0;
}

}  // namespace twinrun
