#include "audit/fingerprint_diff.h"

#include <array>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "google/protobuf/text_format.h"

namespace twinrun {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Fields = std::map<std::string, std::array<std::string, 2>>;

// By reflection, so that a field added to the fingerprint cannot be forgotten here.
void Flatten(const Message& message, const std::string& prefix, int side, Fields& fields) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> present;
  reflection.ListFields(message, &present);
  for (const FieldDescriptor* field : present) {
    const std::string name = absl::StrCat(prefix, field->name());
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i) {
      const Message& item = reflection.GetRepeatedMessage(message, field, i);
      if (field->is_map()) {
        const auto text = [&](const FieldDescriptor* part) {
          return item.GetReflection()->GetString(item, part);
        };
        fields[absl::StrCat(name, ".", text(field->message_type()->map_key()))][side] =
            text(field->message_type()->map_value());
      } else {
        Flatten(item, absl::StrCat(name, "[", i, "]."), side, fields);
      }
    }
    if (field->is_repeated()) continue;
    if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
      Flatten(reflection.GetMessage(message, field), name + ".", side, fields);
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
      fields[name][side] = reflection.GetString(message, field);
    } else {
      google::protobuf::TextFormat::PrintFieldValueToString(message, field, -1,
                                                            &fields[name][side]);
    }
  }
}

}  // namespace

std::vector<v1::FingerprintDifference> DiffFingerprints(const v1::Fingerprint& first,
                                                        const v1::Fingerprint& second) {
  Fields fields;
  Flatten(first, "", 0, fields);
  Flatten(second, "", 1, fields);
  std::vector<v1::FingerprintDifference> differences;
  for (const auto& [name, values] : fields) {
    // Libraries load on first use, so a run that was stopped sooner may simply not have got there.
    const bool in_one = values[0].empty() || values[1].empty();
    if (values[0] == values[1] || (in_one && name.starts_with("software.libraries."))) continue;
    v1::FingerprintDifference& difference = differences.emplace_back();
    difference.set_field(name);
    difference.set_first(values[0]);
    difference.set_second(values[1]);
  }
  return differences;
}

bool StacksDiffer(const v1::Fingerprint& first, const v1::Fingerprint& second) {
  if (first.stack_id().empty() || second.stack_id().empty()) return false;
  for (const auto& [name, build] : first.software().libraries()) {
    const auto other = second.software().libraries().find(name);
    if (other != second.software().libraries().end() && other->second != build) return true;
  }
  return first.stack_id() != second.stack_id();
}

}  // namespace twinrun
