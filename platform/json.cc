#include "platform/json.h"

#include "absl/log/check.h"
#include "google/protobuf/json/json.h"

namespace twinrun {

std::string ToJson(const google::protobuf::Message& message, JsonStyle style) {
  google::protobuf::json::PrintOptions options;
  options.add_whitespace = true;
  options.preserve_proto_field_names = style != JsonStyle::kLowerCamelCase;
  options.always_print_fields_with_no_presence = style != JsonStyle::kAsTyped;
  options.unquote_int64_if_possible = true;
  std::string json;
  CHECK_OK(google::protobuf::json::MessageToJsonString(message, &json, options));
  return json;
}

absl::Status ParseJson(std::string_view json, google::protobuf::Message& message) {
  google::protobuf::json::ParseOptions options;
  options.ignore_unknown_fields = true;
  return google::protobuf::json::JsonStringToMessage(json, &message, options);
}

}  // namespace twinrun
