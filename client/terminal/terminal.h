// What the command line's outputs can do, and how things are printed on them.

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
  // Only if it is live and NO_COLOR is not set.
  bool colour = false;
  // 0 unless it is live.
  size_t width = 0;

  static Terminal Of(int fd);
};

void PrintOut(std::string_view text);
// One line on stderr: "twinrun: ...".
void PrintNote(std::string_view text);
// With the proto's field names, and with zero values present.
void PrintJson(const google::protobuf::Message& message);
// "2026-03-01 14:05".
std::string LocalTime(const google::protobuf::Timestamp& time);

// The first row is the heading.
void PrintTable(const std::vector<std::vector<std::string>>& rows);

}  // namespace twinrun

#endif  // CLIENT_TERMINAL_TERMINAL_H_
