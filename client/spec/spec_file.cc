#include "client/spec/spec_file.h"

#include <yaml-cpp/yaml.h>

#include <set>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/spec/spec_values.h"
#include "client/spec/users_file.h"
#include "client/spec/yaml.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using google::protobuf::FieldDescriptor;

// Letter case, '-' and '_' make no difference: as_is, as-is and asIs are one key.
std::string Folded(std::string_view key) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(key), {{"-", ""}, {"_", ""}});
}

absl::StatusOr<const FieldDescriptor*> FindField(const std::string& key) {
  const google::protobuf::Descriptor& type = *v1::JobSpec::descriptor();
  std::vector<std::string> names;
  for (int i = 0; i < type.field_count(); ++i) {
    names.emplace_back(type.field(i)->name());
    if (Folded(names.back()) == Folded(key)) return type.field(i);
  }
  return absl::InvalidArgumentError(absl::StrCat("no such key. ", Suggestion(key, names)));
}

absl::Status AddItem(v1::JobSpec& spec, const FieldDescriptor& field, const std::string& item) {
  const std::string name = item.substr(0, item.find('='));
  if (field.is_map() && spec.env().contains(name))
    return absl::InvalidArgumentError(name + " is given twice");
  return SetSpecField(spec, field, item);
}

absl::Status SetVariables(v1::JobSpec& spec, const FieldDescriptor& field, const YAML::Node& map) {
  for (const auto& variable : EntriesOf(map)) {
    const std::string& name = variable.first.Scalar();
    if (name == "<<") return absl::InvalidArgumentError("<< takes a map, or a list of maps");
    if (!variable.second.IsScalar() && !variable.second.IsNull()) {
      return absl::InvalidArgumentError(name + " must have a single value");
    }
    ABSL_RETURN_IF_ERROR(AddItem(spec, field, absl::StrCat(name, "=", variable.second.Scalar())));
  }
  return absl::OkStatus();
}

// `args` is a line, a list of words, or nothing.
absl::Status AddVariant(v1::JobSpec& spec, const FieldDescriptor& field, const std::string& name,
                        const YAML::Node& args) {
  std::vector<std::string> words;
  bool plain = !args.IsMap();
  for (size_t i = 0; args.IsSequence() && i < args.size(); ++i) {
    plain = plain && args[i].IsScalar();
    words.push_back(args[i].Scalar());
  }
  if (!plain) return absl::InvalidArgumentError(name + " must have a line or a list of arguments");
  return SetSpecField(spec, field,
                      absl::StrCat(name, "=", args.IsScalar() ? args.Scalar() : ShellWords(words)));
}

// `all` is a map from names to arguments, or a list of NAME=ARGS or of {name, args}.
absl::Status SetVariants(v1::JobSpec& spec, const FieldDescriptor& field, const YAML::Node& all) {
  if (all.IsMap()) {
    for (const auto& [name, args] : EntriesOf(all))
      ABSL_RETURN_IF_ERROR(AddVariant(spec, field, name.Scalar(), args));
    return absl::OkStatus();
  }
  for (const YAML::Node& item : all) {
    if (item.IsScalar()) {
      ABSL_RETURN_IF_ERROR(SetSpecField(spec, field, item.Scalar()));
    } else if (item.IsMap() && item["name"] && item.size() == (item["args"] ? 2U : 1U)) {
      ABSL_RETURN_IF_ERROR(AddVariant(spec, field, item["name"].Scalar(),
                                      item["args"] ? item["args"] : YAML::Node()));
    } else {
      return absl::InvalidArgumentError("write each on a line of its own, as in `fast: --lr 0.1`");
    }
  }
  return absl::OkStatus();
}

absl::Status SetField(v1::JobSpec& spec, const FieldDescriptor& field, const YAML::Node& value) {
  if (value.IsNull()) return absl::OkStatus();
  if (field.number() == v1::JobSpec::kVariantsFieldNumber && !value.IsScalar())
    return SetVariants(spec, field, value);
  if (value.IsMap() && field.is_map()) return SetVariables(spec, field, value);
  if (value.IsSequence() && field.is_repeated()) {
    for (const YAML::Node& item : value) {
      if (!item.IsScalar())
        return absl::InvalidArgumentError("each item must be plain text. Put it in quotes.");
      ABSL_RETURN_IF_ERROR(AddItem(spec, field, item.Scalar()));
    }
    return absl::OkStatus();
  }
  if (!value.IsScalar()) {
    return absl::InvalidArgumentError(field.is_repeated() ? "must be a list"
                                                          : "must be a single value");
  }
  if (!field.is_map() && field.number() != v1::JobSpec::kCommandFieldNumber &&
      field.number() != v1::JobSpec::kResumeArgsFieldNumber &&
      field.number() != v1::JobSpec::kBeforeFieldNumber)
    return SetSpecField(spec, field, value.Scalar());
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> words, SplitCommand(value.Scalar()));
  for (const std::string& word : words) ABSL_RETURN_IF_ERROR(AddItem(spec, field, word));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::JobSpec> ParseSpec(const std::string& text, const std::string& name) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<YAML::Node> documents, ParseYaml(text, name));
  if (documents.size() > 1) {
    return YamlError(name, documents[1].Mark(),
                     "a spec file holds one job, and this starts another");
  }
  if (documents.empty() || !documents[0].IsMap()) {
    return YamlError(name, {},
                     "a spec is a list of keys and values, such as `command: python train.py`");
  }
  v1::JobSpec spec;
  std::set<const FieldDescriptor*> given;
  for (const auto& entry : EntriesOf(documents[0])) {
    const std::string& key = entry.first.Scalar();
    if (key == "$schema" || key.starts_with("x-")) continue;
    const absl::StatusOr<const FieldDescriptor*> field = FindField(key);
    const absl::Status status = !field.ok() ? field.status()
                                : !given.insert(*field).second
                                    ? absl::InvalidArgumentError("given twice")
                                    : SetField(spec, **field, entry.second);
    if (!status.ok())
      return YamlError(name, entry.first.Mark(), absl::StrCat(key, ": ", status.message()));
  }
  if (spec.command().empty() && spec.reference().empty())
    return YamlError(name, {}, "the spec has no command. Add one: `command: python train.py`");
  return spec;
}

absl::StatusOr<v1::JobSpec> ReadSpecFile(const fs::path& path) {
  std::error_code ignored;
  if (path != "-" && (!fs::exists(path, ignored) || fs::is_directory(path, ignored)))
    return absl::NotFoundError("there is no file " + path.string() +
                               ". Name a spec, or write one: twinrun init");
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadUsersFile(path == "-" ? "/dev/stdin" : path));
  return ParseSpec(text, path == "-" ? "the spec" : path.string());
}

}  // namespace twinrun
