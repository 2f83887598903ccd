#include "recorder/preload/notes.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdio>
#include <iterator>

#include "recorder/preload/settings.h"

namespace twinrun::preload {
namespace {

constexpr const char* kKinds[] = {"KIND_WRITE_REFUSED", "KIND_OUTSIDE_WRITE", "KIND_SHARED_READ",
                                  "KIND_CHECKPOINT_READ", "KIND_CONNECTION"};
constexpr unsigned kNotesPerKind = 200;
std::atomic<unsigned> notes_written[std::size(kKinds)];

// Writes `text` as the inside of a JSON string, cut to fit.
void Escape(const char* text, char* out, size_t size) {
  size_t used = 0;
  for (; *text != '\0' && used + 7 < size; ++text) {
    const auto byte = static_cast<unsigned char>(*text);
    if (byte < 0x20 || byte == '"' || byte == '\\') {
      used += std::snprintf(out + used, size - used, "\\u%04x", byte);
    } else {
      out[used++] = *text;
    }
  }
  out[used] = '\0';
}

}  // namespace

void WriteNote(Note kind, const char* subject, const char* detail) {
  const auto index = static_cast<size_t>(kind);
  if (notes_written[index] >= kNotesPerKind) return;
  ++notes_written[index];
  char escaped[1024];
  Escape(subject, escaped, sizeof escaped);
  char text[PATH_MAX + 16];
  std::snprintf(text, sizeof text, "%s/%s", ProbeFolder(), kNotesFile);
  const int fd =
      static_cast<int>(syscall(SYS_openat, AT_FDCWD, text, O_WRONLY | O_APPEND | O_CLOEXEC));
  if (fd < 0) return;
  const int size = std::snprintf(text, sizeof text,
                                 R"({"observation":{"kind":"%s","subject":"%s","detail":"%s"}})"
                                 "\n",
                                 kKinds[index], escaped, detail);
  syscall(SYS_write, fd, text, size);
  close(fd);
}

}  // namespace twinrun::preload
