// Converts protobuf messages to and from JSON.

#ifndef PLATFORM_JSON_H_
#define PLATFORM_JSON_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "google/protobuf/message.h"

namespace twinrun {

enum class JsonStyle {
  // With the proto's field names, and with zero values present.
  kFull,
  // As kFull, but without zero values, as a person would write it.
  kAsTyped,
  // As kFull, with names in lowerCamelCase.
  kLowerCamelCase
};

// Returns indented JSON.
std::string ToJson(const google::protobuf::Message& message, JsonStyle style = JsonStyle::kFull);

// Accepts field names in either style, and ignores fields that this version does not know.
absl::Status ParseJson(std::string_view json, google::protobuf::Message& message);

}  // namespace twinrun

#endif  // PLATFORM_JSON_H_
