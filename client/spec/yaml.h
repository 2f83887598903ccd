// Reads YAML as people's editors leave it, and writes and reads messages as YAML.

#ifndef CLIENT_SPEC_YAML_H_
#define CLIENT_SPEC_YAML_H_

#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "google/protobuf/message.h"
#include "yaml-cpp/yaml.h"

namespace twinrun {

// "NAME:LINE: WHAT".
absl::Status YamlError(const std::string& name, const YAML::Mark& mark, std::string_view what);

// The documents that are not empty.
absl::StatusOr<std::vector<YAML::Node>> ParseYaml(const std::string& text, const std::string& name);

// A map's keys and values, and then those that "<<" merges in and that it lacks.
std::vector<std::pair<YAML::Node, YAML::Node>> EntriesOf(const YAML::Node& map);

// These two take fields of text, whole numbers, truth values, enums and messages, and maps of text.
// Equal messages give equal text. Each item of a list named in `one_line` gets a single line.
std::string ToYaml(const google::protobuf::Message& message, const std::set<std::string>& one_line);
absl::Status FromYaml(const YAML::Node& node, const std::string& name,
                      google::protobuf::Message& message);

}  // namespace twinrun

#endif  // CLIENT_SPEC_YAML_H_
