// Converts the value of a protobuf enum to the lower-case word that users see and type.

#ifndef PLATFORM_ENUM_WORD_H_
#define PLATFORM_ENUM_WORD_H_

#include <string>
#include <string_view>
#include <type_traits>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/generated_enum_reflection.h"

namespace twinrun {

// "check" for AUDIT_KIND_CHECK, and "learning_rate" for LEARNING_RATE.
inline std::string EnumWord(const google::protobuf::EnumValueDescriptor& value) {
  const std::string_view prefix = absl::StripSuffix(value.type()->value(0)->name(), "UNSPECIFIED");
  return absl::AsciiStrToLower(absl::StripPrefix(value.name(), prefix));
}

template <typename Enum>
  requires std::is_enum_v<Enum>
std::string EnumWord(Enum value) {
  const auto* known = google::protobuf::GetEnumDescriptor<Enum>()->FindValueByNumber(value);
  return known == nullptr ? "unknown" : EnumWord(*known);
}

}  // namespace twinrun

#endif  // PLATFORM_ENUM_WORD_H_
