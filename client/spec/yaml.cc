#include "client/spec/yaml.h"

#include <iconv.h>
#include <yaml-cpp/emitfromevents.h>

#include <algorithm>
#include <map>
#include <sstream>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "google/protobuf/text_format.h"
#include "nlohmann/json.hpp"
#include "platform/text.h"
#include "re2/re2.h"

namespace twinrun {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::TextFormat;

// The YAML parser refuses two things that JSON files have: comments, and an emoji as two escapes.
// Every value stays on its line, for the errors.
std::string JsonAsYaml(std::string json) {
  RE2::GlobalReplace(&json, RE2(R"(("(?:[^"\\]|\\.)*")|(^|[\s,])//.*)", RE2::Latin1), R"(\1\2)");
  static const RE2 up_to_pair(
      R"((?s)(.*?)(\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}))", RE2::Latin1);
  std::string_view rest = json;
  std::string yaml;
  for (std::string before, pair; RE2::Consume(&rest, up_to_pair, &before, &pair);)
    yaml.append(before).append(nlohmann::json::parse('"' + pair + '"').get<std::string>());
  return yaml.append(rest);
}

std::string FromUtf16(std::string bytes) {
  std::string text(2 * bytes.size(), '\0');
  char *from = bytes.data(), *to = text.data();
  size_t left = bytes.size(), room = text.size();
  iconv_t decoder = iconv_open("UTF-8", "UTF-16");
  iconv(decoder, &from, &left, &to, &room);
  iconv_close(decoder);
  if (left > 0) throw YAML::ParserException({}, "its UTF-16 is damaged");
  return text.substr(0, text.size() - room);
}

std::string ForParser(std::string text) {
  // The parser reads other wide encodings itself, and UTF-32's mark starts like UTF-16's.
  if (text.starts_with("\xfe\xff") || (text.starts_with("\xff\xfe") && text[2] != '\0'))
    text = FromUtf16(text);
  if (absl::StrContains(text, '\0')) return text;
  text = absl::StrReplaceAll(absl::StripPrefix(text, "\xef\xbb\xbf"),
                             {{"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}});
  const std::string_view start = absl::StripLeadingAsciiWhitespace(text);
  return start.starts_with('{') || start.starts_with("//") ? JsonAsYaml(text) : text;
}

// What pasting from a web page or an editor leaves behind, and the parser does not name.
std::string_view LikelyCause(std::string_view text) {
  if (absl::StrContains(text, "<<<<<<< ")) return ". Resolve the merge conflict.";
  if (absl::StrContains(text, "```")) return ". Remove the ``` lines.";
  if (absl::StrContains(text, "\n\t")) return ". Indent with spaces, not tabs.";
  if (absl::StrContains(text, "\xc2\xa0")) return ". Replace the no-break spaces with plain ones.";
  return "";
}

// Quotes keep a tool that rewrites the file from taking a digest or a version for a number.
void EmitText(const std::string& text, YAML::Emitter& out) { out << YAML::DoubleQuoted << text; }

void Emit(const Message& message, const std::set<std::string>& one_line, YAML::Emitter& out);

void EmitValue(const Message& message, const FieldDescriptor* field, int index,
               const std::set<std::string>& one_line, YAML::Emitter& out) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
    if (one_line.contains(std::string(field->name()))) out << YAML::Flow;
    Emit(index < 0 ? reflection.GetMessage(message, field)
                   : reflection.GetRepeatedMessage(message, field, index),
         one_line, out);
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
    EmitText(index < 0 ? reflection.GetString(message, field)
                       : reflection.GetRepeatedString(message, field, index),
             out);
  } else {
    std::string text;
    TextFormat::PrintFieldValueToString(message, field, index, &text);
    out << text;
  }
}

void Emit(const Message& message, const std::set<std::string>& one_line, YAML::Emitter& out) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  out << YAML::BeginMap;
  std::vector<const FieldDescriptor*> present;
  reflection.ListFields(message, &present);
  // Step 0 would otherwise have no number.
  const FieldDescriptor* first = message.GetDescriptor()->field(0);
  if (first->name() == "step" && (present.empty() || present[0] != first))
    present.insert(present.begin(), first);
  for (const FieldDescriptor* field : present) {
    out << YAML::Key << std::string(field->name()) << YAML::Value;
    if (field->is_map()) {
      std::map<std::string, std::string> sorted;
      for (const Message& item : reflection.GetRepeatedFieldRef<Message>(message, field)) {
        const auto text = [&](auto* part) { return item.GetReflection()->GetString(item, part); };
        sorted[text(field->message_type()->map_key())] = text(field->message_type()->map_value());
      }
      out << YAML::BeginMap;
      for (const auto& [key, value] : sorted)
        EmitText(value, out << YAML::Key << key << YAML::Value);
      out << YAML::EndMap;
    } else if (field->is_repeated()) {
      out << YAML::BeginSeq;
      for (int i = 0; i < reflection.FieldSize(message, field); ++i)
        EmitValue(message, field, i, one_line, out);
      out << YAML::EndSeq;
    } else {
      EmitValue(message, field, -1, one_line, out);
    }
  }
  out << YAML::EndMap;
}

absl::Status AddValue(const YAML::Node& node, const std::string& name, const FieldDescriptor* field,
                      Message& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
    return FromYaml(node, name,
                    field->is_repeated() ? *reflection.AddMessage(&message, field)
                                         : *reflection.MutableMessage(&message, field));
  }
  const std::string& text = node.Scalar();
  const bool is_text = field->cpp_type() == FieldDescriptor::CPPTYPE_STRING;
  const bool is_word = !text.empty() && std::ranges::all_of(text, [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '-';
  });
  if (node.IsScalar() && is_text && ValidUtf8(text) == text) {
    field->is_repeated() ? reflection.AddString(&message, field, text)
                         : reflection.SetString(&message, field, text);
    return absl::OkStatus();
  }
  if (!is_text && is_word && TextFormat::ParseFieldValueFromString(text, field, &message))
    return absl::OkStatus();
  return YamlError(name, node.Mark(), absl::StrCat("this is no value for ", field->name()));
}

// At a stray comma, yaml-cpp gives empty documents for ever, and takes all memory for them.
void CheckThatItEnds(const std::string& text) {
  struct Documents : YAML::EmitFromEvents {
    using EmitFromEvents::EmitFromEvents;
    void OnDocumentStart(const YAML::Mark& mark) override {
      if (std::exchange(last, mark.pos) == mark.pos)
        throw YAML::ParserException(mark, "a comma or a bracket is out of place");
    }
    int last = -1;
  };
  std::istringstream stream(text);
  YAML::Emitter unused;
  Documents documents(unused);
  for (YAML::Parser parser(stream); parser.HandleNextDocument(documents);) {
  }
}

}  // namespace

absl::Status YamlError(const std::string& name, const YAML::Mark& mark, std::string_view what) {
  return absl::InvalidArgumentError(
      absl::StrCat(name, ":", std::max(mark.line, 0) + 1, ": ", what));
}

absl::StatusOr<std::vector<YAML::Node>> ParseYaml(const std::string& text,
                                                  const std::string& name) {
  std::vector<YAML::Node> documents;
  std::string readable;
  try {
    readable = ForParser(text);
    CheckThatItEnds(readable);
    // Erasing from the list would not do, since assigning to a node changes what it refers to.
    std::ranges::copy_if(YAML::LoadAll(readable), std::back_inserter(documents),
                         [](const YAML::Node& document) { return !document.IsNull(); });
  } catch (const YAML::Exception& failure) {
    return YamlError(name, failure.mark,
                     absl::StrCat("this is not valid YAML: ", failure.msg, LikelyCause(readable)));
  }
  return documents;
}

std::vector<std::pair<YAML::Node, YAML::Node>> EntriesOf(const YAML::Node& map) {
  std::vector<std::pair<YAML::Node, YAML::Node>> entries;
  std::set<std::string> taken;
  // A map may merge itself, so each is read once.
  std::set<int> seen;
  for (std::vector<YAML::Node> left = {map}; !left.empty();) {
    const YAML::Node next = left.back();
    left.pop_back();
    if (!seen.insert(next.Mark().pos).second) continue;
    const size_t first = entries.size();
    for (const auto& entry : next) {
      std::vector<YAML::Node> merged = {entry.second};
      if (entry.second.IsSequence()) merged = entry.second.as<std::vector<YAML::Node>>();
      if (entry.first.Scalar() == "<<" && std::ranges::all_of(merged, &YAML::Node::IsMap)) {
        std::copy(merged.rbegin(), merged.rend(), std::back_inserter(left));
      } else if (!taken.contains(entry.first.Scalar())) {
        entries.emplace_back(entry.first, entry.second);
      }
    }
    for (size_t i = first; i < entries.size(); ++i) taken.insert(entries[i].first.Scalar());
  }
  return entries;
}

std::string ToYaml(const Message& message, const std::set<std::string>& one_line) {
  YAML::Emitter out;
  Emit(message, one_line, out);
  return absl::StrCat(out.c_str(), "\n");
}

absl::Status FromYaml(const YAML::Node& node, const std::string& name, Message& message) {
  const auto wrong_shape = [&](const YAML::Node& at, std::string_view shape) {
    return YamlError(name, at.Mark(), absl::StrCat(shape, " should be here"));
  };
  if (!node.IsMap()) return wrong_shape(node, "keys with values");
  std::set<std::string> given;
  for (const auto& item : node) {
    const std::string& key = item.first.Scalar();
    const FieldDescriptor* field = message.GetDescriptor()->FindFieldByName(key);
    if (field == nullptr || !given.insert(key).second) {
      return YamlError(name, item.first.Mark(),
                       absl::StrCat(key, field == nullptr ? ": no such key" : ": given twice"));
    }
    const YAML::Node& value = item.second;
    if (!field->is_repeated()) {
      ABSL_RETURN_IF_ERROR(AddValue(value, name, field, message));
      continue;
    }
    if (field->is_map() ? !value.IsMap() : !value.IsSequence())
      return wrong_shape(value, field->is_map() ? "keys with values" : "a list");
    for (const auto& part : value) {
      if (!field->is_map()) {
        ABSL_RETURN_IF_ERROR(AddValue(part, name, field, message));
        continue;
      }
      Message& entry = *message.GetReflection()->AddMessage(&message, field);
      ABSL_RETURN_IF_ERROR(AddValue(part.first, name, field->message_type()->map_key(), entry));
      ABSL_RETURN_IF_ERROR(AddValue(part.second, name, field->message_type()->map_value(), entry));
    }
  }
  return absl::OkStatus();
}

}  // namespace twinrun
