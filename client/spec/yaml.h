// Parses YAML that people have edited, and converts messages to and from YAML.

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

// Returns an error of the form "NAME:LINE: WHAT".
absl::Status YamlError(const std::string& name, const YAML::Mark& mark, std::string_view what);

// Returns the documents in `text` that are not empty.
absl::StatusOr<std::vector<YAML::Node>> ParseYaml(const std::string& text, const std::string& name);

// Returns a map's own entries, followed by those that "<<" merges in under other keys.
std::vector<std::pair<YAML::Node, YAML::Node>> EntriesOf(const YAML::Node& map);

// These two support string, integer, bool, enum and message fields, and maps of strings. Equal
// messages give equal text. Each item of a list named in `one_line` gets a single line.
std::string ToYaml(const google::protobuf::Message& message, const std::set<std::string>& one_line);
absl::Status FromYaml(const YAML::Node& node, const std::string& name,
                      google::protobuf::Message& message);

}  // namespace twinrun

#endif  // CLIENT_SPEC_YAML_H_
