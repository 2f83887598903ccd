#include "worker/probe/attachment.h"

#include <fcntl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/json/json.h"
#include "platform/text.h"
#include "recorder/preload/file_log.h"
#include "recorder/preload/settings.h"
#include "recorder/session/contract.h"
#include "worker/probe/installation.h"

namespace twinrun {
namespace {

using preload::Tag;

constexpr char kHashSeed[] = "PYTHONHASHSEED";
constexpr char kCublasWorkspace[] = "CUBLAS_WORKSPACE_CONFIG";

constexpr char kFlashAttention[] = "FLASH_ATTENTION_DETERMINISTIC";
constexpr std::pair<const char*, const char*> kFixedCollectives[] = {
    {"NCCL_ALGO", "Ring"}, {"NCCL_PROTO", "Simple"}, {"NCCL_NVLS_ENABLE", "0"}};

bool Enforces(const v1::RunPlan& plan, v1::Setting setting) {
  return std::ranges::count(plan.settings(), setting) > 0;
}

bool HasPin(const v1::RunPlan& plan, v1::Pin::Kind kind) {
  return std::ranges::count(plan.pins(), kind, &v1::Pin::kind) > 0;
}

bool WantsDeterministicKernels(const v1::RunPlan& plan) {
  return Enforces(plan, v1::SETTING_DETERMINISTIC_ALGORITHMS) ||
         HasPin(plan, v1::Pin::KIND_DETERMINISTIC_ALGORITHMS);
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

absl::Status WriteConfig(const v1::ProbeConfig& config, const Attachment& attachment) {
  const fs::path& folder = attachment.folder;
  const fs::path recorder = attachment.library / kRecorderFile;
  google::protobuf::json::PrintOptions options;
  options.preserve_proto_field_names = true;
  options.always_print_fields_with_no_presence = true;
  std::string json;
  ABSL_RETURN_IF_ERROR(google::protobuf::json::MessageToJsonString(config, &json, options));
  ABSL_RETURN_IF_ERROR(WriteFile(folder / session::kConfigFile, json));
  ABSL_RETURN_IF_ERROR(MakeLink(recorder, folder / session::kRecorderLink));
  ABSL_RETURN_IF_ERROR(WriteFile(folder / "plan", PlainPlan(config.plan(), recorder)));
  for (const char* name : {session::kNotesFile, preload::kFileLog, preload::kSeenFile})
    ABSL_RETURN_IF_ERROR(WriteFile(folder / name, ""));
  const fs::path seen = folder / preload::kSeenFile;
  if (!config.plan().has_part() &&
      truncate(seen.c_str(), preload::kSeenSlots * sizeof(uint64_t)) != 0)
    return FileError("make", seen);
  return SetStopStep(folder, config.plan().stop_after());
}

}  // namespace

absl::StatusOr<std::vector<v1::Setting>> AttachProbe(v1::ProbeConfig config,
                                                     const Attachment& attachment,
                                                     Environment& environment) {
  const v1::RunPlan& plan = config.plan();
  std::string settings;
  const auto add_setting = [&](Tag tag, std::string_view value) {
    settings.append(1, static_cast<char>(tag)).append(value).push_back('\0');
  };
  std::vector<std::string> kept = attachment.kept_variables;
  environment[kept.emplace_back(session::kFolderVariable)] = attachment.folder_in_run;
  std::vector<v1::Setting> own;
  if (Enforces(plan, v1::SETTING_HASH_SEED)) {
    std::string& value = environment[kept.emplace_back(kHashSeed)];
    if (uint32_t seed = 0; absl::SimpleAtoi(value, &seed)) {
      own.push_back(v1::SETTING_HASH_SEED);
    } else {
      value = absl::StrCat(plan.seed());
    }
  }
  if (Enforces(plan, v1::SETTING_CUBLAS_WORKSPACE)) {
    std::string& value = environment[kept.emplace_back(kCublasWorkspace)];
    if (value == ":4096:8" || value == ":16:8") {
      own.push_back(v1::SETTING_CUBLAS_WORKSPACE);
    } else {
      value = ":4096:8";
    }
  }
  // FlashAttention ignores torch's switch, and transformers reads this for it.
  if (WantsDeterministicKernels(plan)) environment[kept.emplace_back(kFlashAttention)] = "1";
  if (HasPin(plan, v1::Pin::KIND_FIXED_COLLECTIVES)) {
    for (const auto& [name, value] : kFixedCollectives)
      environment[kept.emplace_back(name)] = value;
  }
  if (attachment.keeps_to_gpus)
    add_setting(Tag::kGpus, environment[kept.emplace_back("CUDA_VISIBLE_DEVICES")]);
  utsname system = {};
  uname(&system);
  config.set_host(ValidUtf8(system.nodename));
  add_setting(Tag::kHost, config.host());
  const auto value_of = [&](const char* name) {
    return environment.contains(name) ? environment[name] : "";
  };
  add_setting(Tag::kStep, absl::StrCat(value_of("SLURM_JOB_ID"), ".", value_of("SLURM_STEP_ID")));
  for (const std::string& word : attachment.task_supervisor) add_setting(Tag::kTaskWord, word);
  if (!attachment.task_supervisor.empty()) environment[preload::kProtectTasksVariable] = "1";
  for (const std::string& name : kept)
    add_setting(Tag::kDefault, absl::StrCat(name, "=", environment[name]));
  for (const auto& [name, path] : {std::pair("PYTHONPATH", attachment.library / kBootFolder),
                                   std::pair("LD_PRELOAD", attachment.library / kPreloadFile)}) {
    std::string& list = environment[name];
    list = absl::StrCat(path.string(), list.empty() ? "" : ":", list);
    add_setting(Tag::kPrepend, absl::StrCat(name, "=", path.string()));
  }
  if (attachment.logs_misses) add_setting(Tag::kLogMisses, "");
  if (plan.has_part()) add_setting(Tag::kRecord, "");
  config.set_version(session::kVersion);
  ABSL_RETURN_IF_ERROR(WriteConfig(config, attachment));
  ABSL_RETURN_IF_ERROR(WriteFile(attachment.folder / preload::kSettingsFile, settings));
  return own;
}

bool IsSetWithProbe(std::string_view name, const v1::RunPlan& plan) {
  return name == "PYTHONPATH" || name == "LD_PRELOAD" ||
         (name == kFlashAttention && WantsDeterministicKernels(plan)) ||
         (name == kHashSeed && Enforces(plan, v1::SETTING_HASH_SEED)) ||
         (name == kCublasWorkspace && Enforces(plan, v1::SETTING_CUBLAS_WORKSPACE));
}

absl::Status SetStopStep(const fs::path& folder, int64_t step) {
  // The file is overwritten rather than replaced, since the probe has it mapped.
  const fs::path path = folder / session::kStopFile;
  ABSL_ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY | O_CREAT));
  return WriteAt(file, path, 0, {reinterpret_cast<const char*>(&step), sizeof step});
}

}  // namespace twinrun
