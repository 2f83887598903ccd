#include "platform/text.h"

#include <utf8_validity.h>

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace twinrun {
namespace {

std::string Escaped(std::string_view text, std::string_view kept) {
  const std::string valid = ValidUtf8(text);
  std::string shown;
  for (size_t i = 0; i < valid.size(); ++i) {
    const auto byte = static_cast<uint8_t>(valid[i]);
    // U+0080 to U+009F are controls too, and some terminals obey them.
    if (byte == 0xc2 && static_cast<uint8_t>(valid[i + 1]) < 0xa0) {
      absl::StrAppendFormat(&shown, "\\x%02x", static_cast<uint8_t>(valid[++i]));
    } else if ((byte < 0x20 || byte == 0x7f) && kept.find(valid[i]) == kept.npos) {
      absl::StrAppendFormat(&shown, "\\x%02x", byte);
    } else {
      shown += valid[i];
    }
  }
  return shown;
}

// The text must be valid UTF-8.
size_t CountCharacters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

std::string ValidUtf8(std::string_view bytes) {
  std::string text(bytes);
  for (size_t at = 0; (at += utf8_range::SpanStructurallyValid(bytes.substr(at))) < text.size();) {
    text[at++] = '?';
  }
  return text;
}

std::string Printable(std::string_view text) { return Escaped(text, ""); }

std::string PrintableLines(std::string_view text) { return Escaped(text, "\n\r\t"); }

std::vector<std::string> AlignColumns(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], CountCharacters(Printable(row[i])));
  }
  std::vector<std::string> lines;
  for (const std::vector<std::string>& row : rows) {
    std::string& line = lines.emplace_back();
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = Printable(row[i]);
      line += cell + std::string(widths[i] + 2 - CountCharacters(cell), ' ');
    }
    line.erase(line.find_last_not_of(' ') + 1);
  }
  return lines;
}

std::string ShellWords(const std::vector<std::string>& words) {
  return absl::StrJoin(words, " ", [](std::string* out, const std::string& word) {
    const bool plain = !word.empty() && std::ranges::all_of(word, [](char c) {
      return absl::ascii_isalnum(c) || std::string_view("_-./=:,+@%").find(c) != std::string::npos;
    });
    *out += plain ? word : absl::StrCat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
  });
}

std::string BearerToken(std::string_view header) {
  constexpr std::string_view kScheme = "Bearer ";
  return std::string(absl::StartsWithIgnoreCase(header, kScheme) ? header.substr(kScheme.size())
                                                                 : "");
}

std::string Counted(int64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string ShortSize(int64_t bytes) {
  if (bytes < 1024) return absl::StrCat(bytes, " B");
  auto size = static_cast<double>(bytes) / 1024;
  std::string_view units = "KMGTPE";
  while (size >= 1000) {
    size /= 1024;
    units.remove_prefix(1);
  }
  return absl::StrFormat("%.3g %ciB", size, units[0]);
}

std::string ShortDuration(double seconds) {
  const int64_t whole = std::llround(std::max(seconds, 0.0));
  if (whole < 60) return absl::StrCat(whole, "s");
  if (whole < 3600) return absl::StrFormat("%dm %02ds", whole / 60, whole % 60);
  return absl::StrFormat("%dh %02dm", whole / 3600, whole / 60 % 60);
}

std::string Clipped(const std::string& text, size_t width) {
  if (CountCharacters(text) <= width) return text;
  size_t end = 0;
  for (size_t kept = 0; end < text.size(); ++end) {
    if ((text[end] & 0xc0) != 0x80 && ++kept + 3 > width) break;
  }
  return text.substr(0, end) + "...";
}

}  // namespace twinrun
