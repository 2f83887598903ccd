#include "audit/kinds/seeds/metric_text.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "google/protobuf/json/json.h"
#include "google/protobuf/struct.pb.h"
#include "platform/text.h"
#include "re2/re2.h"

namespace twinrun {
namespace {

using absl::StrCat;
using google::protobuf::Value;
using ByPath = std::map<std::string, std::vector<double>>;

constexpr char kNumberAfter[] =
    R"([\s:='"]*(?:tensor\(|np\.float\d+\()?((?i:[-+]?(?:nan\b|inf(?:inity)?\b|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?))))";

// Makes one strict JSON list of the text's values.
std::string AsList(std::string_view json) {
  std::string list = "[";
  int depth = 0;
  bool after_value = false;
  for (std::string_view rest = absl::StripPrefix(json, "\xef\xbb\xbf"); !rest.empty();) {
    const char c = rest[0];
    size_t size = 1;
    if (c == '"') {
      while (size < rest.size() && rest[size] != '"') size += rest[size] == '\\' ? 2 : 1;
      ++size;
    } else if (absl::ascii_isalnum(c) || c == '-') {
      size = rest.find_first_of(",:]} \t\r\n");
    }
    const std::string_view token = rest.substr(0, size);
    rest.remove_prefix(token.size());
    if (absl::ascii_isspace(c)) continue;
    if (depth == 0 && std::exchange(after_value, true)) list += ',';
    depth += (c == '{' || c == '[') - (c == '}' || c == ']');
    const char* quote = token == "NaN" || token == "Infinity" || token == "-Infinity" ? "\"" : "";
    absl::StrAppend(&list, quote, token, quote);
  }
  return list + "]";
}

void Gather(const Value& value, const std::string& path, ByPath& found) {
  double number = value.number_value();
  if (value.has_number_value() || absl::SimpleAtod(value.string_value(), &number)) {
    found[path].push_back(number);
  }
  // JavaScript and pandas write NaN as null.
  if (value.has_null_value()) found[path].push_back(std::numeric_limits<double>::quiet_NaN());
  for (const Value& item : value.list_value().values()) Gather(item, path, found);
  for (const auto& [key, item] : value.struct_value().fields()) {
    Gather(item, path.empty() ? key : StrCat(path, ".", key), found);
  }
}

}  // namespace

std::string SomeOf(const std::vector<std::string>& names) {
  const size_t named = std::min<size_t>(names.size(), 12);
  return StrCat(absl::StrJoin(names.begin(), names.begin() + named, ", "),
                names.size() > named ? StrCat(" and ", names.size() - named, " more") : "");
}

absl::Status CheckPattern(const std::string& pattern) {
  const RE2 parsed(pattern, RE2::Quiet);
  if (parsed.ok() && parsed.NumberOfCapturingGroups() <= 1) return absl::OkStatus();
  return absl::InvalidArgumentError(
      parsed.ok() ? "metric_pattern has several groups. Keep the number's, and write the others as "
                    "(?:...)."
                  : StrCat("metric_pattern is not valid: ", parsed.error(),
                           ". Give the words before the number, such as 'test accuracy'."));
}

absl::StatusOr<std::vector<double>> ValuesInOutput(std::string_view output,
                                                   const std::string& pattern) {
  const bool has_group = RE2(pattern, RE2::Quiet).NumberOfCapturingGroups() > 0;
  const RE2 parsed(StrCat("(?m:", pattern, ")", has_group ? "" : kNumberAfter), RE2::Quiet);
  std::vector<double> values;
  std::string_view group;
  for (size_t left = output.size(); RE2::FindAndConsume(&output, parsed, &group);) {
    // An empty match consumes nothing, so skip a byte to make progress.
    if (std::exchange(left, output.size()) == output.size()) {
      if (output.empty()) break;
      output.remove_prefix(1);
      --left;
    }
    if (group.empty()) continue;
    const std::string_view number = group.substr(0, group.find_last_not_of("%.,;") + 1);
    if (!absl::SimpleAtod(number, &values.emplace_back())) {
      return absl::InvalidArgumentError(StrCat("the pattern's group matched '",
                                               ValidUtf8(group.substr(0, 40)),
                                               "', which is no number"));
    }
  }
  return values;
}

absl::StatusOr<std::vector<double>> ValuesInJson(std::string_view json, const std::string& key) {
  Value all;
  if (!google::protobuf::json::JsonStringToMessage(ValidUtf8(AsList(json)), &all).ok()) {
    return absl::InvalidArgumentError("it is neither JSON nor JSON Lines");
  }
  ByPath found;
  Gather(all, "", found);
  if (found.contains(key)) return found[key];
  std::vector<std::string> paths;
  std::vector<std::string> fitting;
  for (const auto& [path, values] : found) {
    paths.push_back(path);
    if (key.empty() || path.ends_with("." + key)) fitting.push_back(path);
  }
  if (fitting.size() == 1) return found[fitting[0]];
  if (paths.empty()) return absl::NotFoundError("it holds no number");
  return absl::NotFoundError(fitting.empty()
                                 ? StrCat("it has no ", key, ", but has ", SomeOf(paths))
                                 : StrCat("--metric must pick one of ", SomeOf(fitting)));
}

}  // namespace twinrun
