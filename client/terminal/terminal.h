// Detects what the terminal can do, and prints text, JSON and tables.

#ifndef CLIENT_TERMINAL_TERMINAL_H_
#define CLIENT_TERMINAL_TERMINAL_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace google::protobuf {
class Message;
class Timestamp;
}  // namespace google::protobuf

namespace twinrun {

struct Terminal {
  // Whether lines can be drawn over.
  bool live = false;
  // True only if the terminal is live and NO_COLOR is not set.
  bool colour = false;
  // The number of columns, or 0 if the terminal is not live.
  size_t width = 0;

  static Terminal Of(int fd);
};

void PrintOut(std::string_view text);
// Prints one line on stderr, after "twinrun: ".
void PrintNote(std::string_view text);
// Prints JSON with the proto's field names, including the fields that are zero.
void PrintJson(const google::protobuf::Message& message);
// Formats a time as "2026-03-01 14:05".
std::string LocalTime(const google::protobuf::Timestamp& time);

// The first row is the heading.
void PrintTable(const std::vector<std::vector<std::string>>& rows);

}  // namespace twinrun

#endif  // CLIENT_TERMINAL_TERMINAL_H_
