#include "client/commands/init.h"

#include <yaml-cpp/yaml.h>

#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/spec/users_file.h"
#include "client/terminal/terminal.h"
#include "platform/json.h"
#include "platform/text.h"
#include "twinrun/v1/spec.pb.h"

namespace twinrun {
namespace {

constexpr char kFirstSpec[] =
#include "client/commands/first_spec.yaml.inc"
    ;
constexpr char kSchema[] =
#include "proto/spec.schema.json.inc"
    ;

std::string LikelyScript(const fs::path& folder) {
  const auto names = ListFolder(folder).value_or(std::vector<std::string>());
  for (const char* start : {"train.py", "train", "main.py", "finetune", "run"}) {
    for (const std::string& name : names) {
      if (name.starts_with(start) && name.ends_with(".py")) return name;
    }
  }
  return "train.py";
}

std::string SpecText(const std::vector<std::string>& command, const fs::path& path) {
  if (absl::EqualsIgnoreCase(path.extension().string(), ".json")) {
    v1::JobSpec spec;
    spec.set_version(1);
    spec.mutable_command()->Assign(command.begin(), command.end());
    return ToJson(spec, JsonStyle::kAsTyped);
  }
  YAML::Emitter list;
  list << YAML::Flow << YAML::BeginSeq;
  for (const std::string& word : command) list << YAML::DoubleQuoted << word;
  list << YAML::EndSeq;
  return absl::StrReplaceAll(kFirstSpec, {{"{command}", list.c_str()}});
}

}  // namespace

absl::Status InitSpec(const CommandLine& line) {
  if (line.schema) {
    PrintOut(kSchema);
    return absl::OkStatus();
  }
  const fs::path path = line.spec_file;
  std::error_code ignored;
  if (fs::exists(fs::symlink_status(path, ignored)))
    return absl::AlreadyExistsError(line.spec_file + " is there already. Name a new file with -o.");
  std::vector<std::string> command;
  for (const auto& [field, word] : line.spec_fields) {
    if (command.emplace_back(ValidUtf8(word)) != word)
      return absl::InvalidArgumentError("the command is not UTF-8 text, which a spec must be.");
  }
  if (command.empty()) command = {"python", ValidUtf8(LikelyScript(("." / path).parent_path()))};
  ABSL_RETURN_IF_ERROR(WriteUsersFile(path, SpecText(command, path)));
  PrintNote(absl::StrCat("wrote a spec for ", ShellWords(command), ". Run it with: twinrun submit ",
                         ShellWords({line.spec_file})));
  return absl::OkStatus();
}

}  // namespace twinrun
