// Makes users' text safe to store and to show, and formats numbers for people.

#ifndef PLATFORM_TEXT_H_
#define PLATFORM_TEXT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace twinrun {

// Replaces each byte that is not part of valid UTF-8 with '?', as a protobuf string requires.
std::string ValidUtf8(std::string_view bytes);

// For one line of a terminal: control characters, line breaks included, become escapes like \x1b.
std::string Printable(std::string_view text);

// As Printable, but line breaks and tabs stay.
std::string PrintableLines(std::string_view text);

// A printable line for each row, with its cells padded so that they line up.
std::vector<std::string> AlignColumns(const std::vector<std::vector<std::string>>& rows);

// The words as they would be typed into a POSIX shell.
std::string ShellWords(const std::vector<std::string>& words);

// Returns the token in an Authorization header, or "" unless its scheme is Bearer.
std::string BearerToken(std::string_view header);

// "1 step", "2 steps".
std::string Counted(int64_t count, std::string_view noun);

// "512 B", "3.4 MiB".
std::string ShortSize(int64_t bytes);

// "45s", "3m 20s", "2h 05m".
std::string ShortDuration(double seconds);

// At most `width` characters, with "..." at the end if it had more.
std::string Clipped(const std::string& text, size_t width);

}  // namespace twinrun

#endif  // PLATFORM_TEXT_H_
