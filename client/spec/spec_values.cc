#include "client/spec/spec_values.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "platform/proto_time.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using google::protobuf::FieldDescriptor;

absl::Status NotA(std::string_view text, std::string_view what) {
  return absl::InvalidArgumentError(absl::StrCat("'", text, "' is not ", what));
}

// Parses a whole number written as 1000, 1_000 or 1e3.
absl::StatusOr<int64_t> Count(std::string_view text, int64_t least, int64_t most) {
  double number = 0;
  if (!absl::SimpleAtod(absl::StrReplaceAll(text, {{"_", ""}}), &number) ||
      number != std::floor(number) || number < static_cast<double>(least) ||
      number > static_cast<double>(most)) {
    return NotA(text, absl::StrCat("a whole number from ", least, " to ", most));
  }
  return static_cast<int64_t>(number);
}

absl::StatusOr<bool> Truth(std::string_view text) {
  bool truth = absl::EqualsIgnoreCase(text, "on");
  if (truth || absl::EqualsIgnoreCase(text, "off") || absl::SimpleAtob(text, &truth)) return truth;
  return NotA(text, "true or false");
}

// Parses an enum value, with or without its prefix: "check" means AUDIT_KIND_CHECK.
absl::StatusOr<int> Choice(const google::protobuf::EnumDescriptor& type, std::string_view text) {
  if (&type == v1::Direction_descriptor()) {
    // Lightning, Keras and Optuna call the directions "min" and "max".
    if (absl::StartsWithIgnoreCase(text, "min")) return v1::DIRECTION_LOWER;
    if (absl::StartsWithIgnoreCase(text, "max")) return v1::DIRECTION_HIGHER;
  }
  const size_t prefix = type.value(0)->name().rfind('_') + 1;
  std::vector<std::string> names;
  for (int i = 1; i < type.value_count(); ++i) {
    const std::string_view full = type.value(i)->name();
    names.push_back(absl::AsciiStrToLower(full.substr(prefix)));
    if (absl::EqualsIgnoreCase(text, names.back()) || absl::EqualsIgnoreCase(text, full))
      return type.value(i)->number();
  }
  return NotA(text, absl::StrCat("known. ", Suggestion(text, names)));
}

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

absl::Status SetSpecField(v1::JobSpec& spec, const FieldDescriptor& field, std::string_view text) {
  if (ValidUtf8(text) != text) return NotA(text, "UTF-8 text");
  const google::protobuf::Reflection& reflection = *v1::JobSpec::GetReflection();
  if (field.number() == v1::JobSpec::kEnvFieldNumber) {
    const size_t equals = text.find('=');
    if (equals == std::string_view::npos) return NotA(text, "of the form NAME=VALUE");
    (*spec.mutable_env())[text.substr(0, equals)] = text.substr(equals + 1);
  } else if (field.number() == v1::JobSpec::kKillAfterFieldNumber) {
    for (const std::string_view part : absl::StrSplit(text, ',')) {
      ABSL_ASSIGN_OR_RETURN(const int64_t step, Count(absl::StripAsciiWhitespace(part), 1,
                                                      std::numeric_limits<int32_t>::max()));
      spec.add_kill_after(step);
    }
  } else if (field.number() == v1::JobSpec::kVariantsFieldNumber) {
    const size_t equals = text.find('=');
    if (equals == std::string_view::npos || text.starts_with('-'))
      return NotA(text, "of the form NAME=ARGS, such as fast='--lr 0.1'");
    ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> args,
                          SplitCommand(text.substr(equals + 1)));
    spec.add_variants()->set_name(absl::StripAsciiWhitespace(text.substr(0, equals)));
    spec.mutable_variants()->rbegin()->mutable_args()->Assign(args.begin(), args.end());
  } else if (field.number() == v1::JobSpec::kRevisionsFieldNumber ||
             field.number() == v1::JobSpec::kWorkersFieldNumber) {
    // git writes two revisions as A..B.
    for (const std::string_view part :
         absl::StrSplit(absl::StrReplaceAll(text, {{"..", ","}}), ','))
      reflection.AddString(&spec, &field, std::string(absl::StripAsciiWhitespace(part)));
  } else if (field.is_repeated()) {
    reflection.AddString(&spec, &field, std::string(text));
  } else if (field.type() == FieldDescriptor::TYPE_STRING) {
    reflection.SetString(&spec, &field, std::string(text));
  } else if (field.type() == FieldDescriptor::TYPE_BOOL) {
    ABSL_ASSIGN_OR_RETURN(const bool truth, Truth(text));
    reflection.SetBool(&spec, &field, truth);
  } else if (field.type() == FieldDescriptor::TYPE_ENUM) {
    ABSL_ASSIGN_OR_RETURN(const int number,
                          Choice(*field.enum_type(), absl::StripAsciiWhitespace(text)));
    reflection.SetEnumValue(&spec, &field, number);
  } else if (field.type() == FieldDescriptor::TYPE_MESSAGE) {
    ABSL_ASSIGN_OR_RETURN(const absl::Duration span, ParseSpan(text));
    if (span == absl::ZeroDuration()) return NotA(text, "a length of time above zero");
    reflection.MutableMessage(&spec, &field)->CopyFrom(ToProto(span));
  } else if (field.type() == FieldDescriptor::TYPE_UINT32) {
    ABSL_ASSIGN_OR_RETURN(const int64_t number,
                          Count(text, 0, std::numeric_limits<uint32_t>::max()));
    reflection.SetUInt32(&spec, &field, static_cast<uint32_t>(number));
  } else {
    // 0 is refused for a field without presence, because the server would read it as unset.
    ABSL_ASSIGN_OR_RETURN(const int64_t number, Count(text, field.has_presence() ? 0 : 1,
                                                      std::numeric_limits<int32_t>::max()));
    if (field.type() == FieldDescriptor::TYPE_INT64) {
      reflection.SetInt64(&spec, &field, number);
    } else {
      reflection.SetInt32(&spec, &field, static_cast<int32_t>(number));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<absl::Duration> ParseSpan(std::string_view text) {
  constexpr absl::Duration kLongest = absl::Hours(24 * 36500);
  const std::string units = absl::StrReplaceAll(
      absl::AsciiStrToLower(text), {{" ", ""}, {"min", "m"}, {"days", "d"}, {"day", "d"}});
  // absl::ParseDuration has no unit for days, so they are parsed here.
  const size_t day = units.find('d');
  const std::string rest = units.substr(day + 1);
  double days = 0;
  double seconds = 0;
  absl::Duration span;
  if (absl::SimpleAtod(text, &seconds) && std::isfinite(seconds)) {
    span = absl::Seconds(seconds);
  } else if ((day == std::string::npos || absl::SimpleAtod(units.substr(0, day), &days)) &&
             std::isfinite(days) && !units.empty() &&
             (rest.empty() || absl::ParseDuration(rest, &span))) {
    span += absl::Hours(24) * days;
  } else {
    span = -absl::InfiniteDuration();
  }
  if (span >= absl::ZeroDuration() && span <= kLongest) return span;
  return NotA(text, "a length of time, such as 90s, 30m, 2h or 7d");
}

absl::StatusOr<std::vector<std::string>> SplitCommand(std::string_view line) {
  line = absl::StripAsciiWhitespace(line);
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  const auto add = [&](std::string_view text) {
    if (!std::exchange(in_word, true)) words.emplace_back();
    words.back() += text;
  };
  for (size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    const bool escapes =
        c == '\\' && i + 1 < line.size() &&
        (quote == 0 || (quote == '"' && absl::StrContains("\"\\$`\n", line[i + 1])));
    if (escapes) {
      ++i;
      // YAML folds the break after a line's last backslash into a space.
      if (line[i] != '\n' && (in_word || line[i] != ' ')) add(line.substr(i, 1));
    } else if (quote == 0 ? c == '\'' || c == '"' : c == quote) {
      quote = quote == 0 ? c : 0;
      add("");
    } else if (absl::StrContains(quote == 0     ? "|&;<>$`*\n"
                                 : quote == '"' ? "$`"
                                                : "",
                                 c) ||
               (!in_word && line.substr(i).starts_with("~/"))) {
      return absl::InvalidArgumentError(
          absl::StrCat("the command has ",
                       c == '\n' ? "several lines" : absl::StrCat("a '", line.substr(i, 1), "'"),
                       ", which needs a shell. Put it in single quotes to pass it on as it is, or "
                       "write a list: [bash, -c, '...']"));
    } else if (quote == 0 && absl::ascii_isspace(c)) {
      in_word = false;
    } else if (quote == 0 && line.substr(i).starts_with("\xc2\xa0")) {
      // A no-break space, as pasted from a web page, also separates words.
      in_word = false;
      ++i;
    } else {
      add(line.substr(i, 1));
    }
  }
  if (quote != 0) return absl::InvalidArgumentError("the command has a quote that is never closed");
  return words;
}

absl::Status SetSpecWords(v1::JobSpec& spec, const FieldDescriptor& field, std::string_view line) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> words, SplitCommand(line));
  for (const std::string& word : words) ABSL_RETURN_IF_ERROR(SetSpecField(spec, field, word));
  return absl::OkStatus();
}

std::string Suggestion(std::string_view word, const std::vector<std::string>& choices) {
  const std::string lower = absl::AsciiStrToLower(word);
  const auto distance = [&](const std::string& choice) { return EditDistance(lower, choice); };
  const auto nearest = std::ranges::min_element(choices, {}, distance);
  if (nearest != choices.end() && distance(*nearest) <= 2)
    return absl::StrCat("Did you mean '", *nearest, "'?");
  return absl::StrCat("The choices are: ", absl::StrJoin(choices, ", "), ".");
}

}  // namespace twinrun
