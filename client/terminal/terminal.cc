#include "client/terminal/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "absl/strings/string_view.h"
#include "platform/json.h"
#include "platform/proto_time.h"
#include "platform/text.h"

namespace twinrun {
namespace {

std::string_view Variable(const char* name) { return absl::NullSafeStringView(std::getenv(name)); }

}  // namespace

Terminal Terminal::Of(int fd) {
  if (isatty(fd) == 0 || Variable("TERM") == "dumb") return {};
  winsize size = {};
  const bool sized = ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return {.live = true,
          .colour = Variable("NO_COLOR").empty(),
          .width = sized ? size.ws_col : size_t{80}};
}

void PrintOut(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

void PrintNote(std::string_view text) {
  std::fprintf(stderr, "twinrun: %s\n", Printable(text).c_str());
}

void PrintJson(const google::protobuf::Message& message) { PrintOut(ToJson(message)); }

std::string LocalTime(const google::protobuf::Timestamp& time) {
  return absl::FormatTime("%Y-%m-%d %H:%M", FromProto(time), absl::LocalTimeZone());
}

void PrintTable(const std::vector<std::vector<std::string>>& rows) {
  const size_t width = Terminal::Of(STDOUT_FILENO).width;
  for (const std::string& line : AlignColumns(rows)) {
    PrintOut((width == 0 ? line : Clipped(line, width)) + "\n");
  }
}

}  // namespace twinrun
