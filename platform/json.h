// Messages as JSON.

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
  // The same with no zero values, as a person would write it.
  kAsTyped,
  // As kFull, with names in lowerCamelCase.
  kLowerCamelCase
};

// Indented.
std::string ToJson(const google::protobuf::Message& message, JsonStyle style = JsonStyle::kFull);

// Takes either kind of name. Fields that a later version has added are passed over.
absl::Status ParseJson(std::string_view json, google::protobuf::Message& message);

}  // namespace twinrun

#endif  // PLATFORM_JSON_H_
