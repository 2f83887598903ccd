#include "audit/job/message_fields.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "google/protobuf/text_format.h"

namespace twinrun {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Fields = std::map<std::string, std::string>;

void Flatten(const Message& message, const std::string& prefix, Fields& fields);

// `index` is -1 for a field that is no list.
void AddValue(const Message& message, const FieldDescriptor* field, int index,
              const std::string& name, Fields& fields) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
    Flatten(index < 0 ? reflection.GetMessage(message, field)
                      : reflection.GetRepeatedMessage(message, field, index),
            name + ".", fields);
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
    fields[name] = index < 0 ? reflection.GetString(message, field)
                             : reflection.GetRepeatedString(message, field, index);
  } else {
    google::protobuf::TextFormat::PrintFieldValueToString(message, field, index, &fields[name]);
  }
}

void Flatten(const Message& message, const std::string& prefix, Fields& fields) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> present;
  reflection.ListFields(message, &present);
  for (const FieldDescriptor* field : present) {
    const std::string name = absl::StrCat(prefix, field->name());
    if (!field->is_repeated()) AddValue(message, field, -1, name, fields);
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i) {
      if (!field->is_map()) {
        AddValue(message, field, i, absl::StrCat(name, "[", i, "]"), fields);
        continue;
      }
      const Message& item = reflection.GetRepeatedMessage(message, field, i);
      const std::string key =
          item.GetReflection()->GetString(item, field->message_type()->map_key());
      AddValue(item, field->message_type()->map_value(), -1, absl::StrCat(name, ".", key), fields);
    }
  }
}

}  // namespace

Fields FieldsOf(const Message& message) {
  Fields fields;
  Flatten(message, "", fields);
  return fields;
}

}  // namespace twinrun
