#include "recorder/preload/notes.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>

#include "recorder/preload/hook.h"
#include "recorder/preload/settings.h"

namespace twinrun::preload {
namespace {

constexpr unsigned kMostNotes = 200;
std::atomic<unsigned> notes_written;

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

void AppendNote(const char* text, int size) {
  const int fd = OpenOwnLog(kNotesFile);
  if (fd < 0) return;
  syscall(SYS_write, fd, text, size);
  close(fd);
}

}  // namespace

void NoteConnection(const char* subject) {
  if (notes_written >= kMostNotes) return;
  ++notes_written;
  char escaped[1024];
  Escape(subject, escaped, sizeof escaped);
  char text[sizeof escaped + 64];
  const int size = std::snprintf(text, sizeof text,
                                 R"({"observation":{"kind":"KIND_CONNECTION","subject":"%s"}})"
                                 "\n",
                                 escaped);
  AppendNote(text, size);
}

void NoteFailure(int pid, int status) {
  if (status == 0 || Settings().empty()) return;
  const KeepErrno keep;
  char text[64];
  AppendNote(text,
             std::snprintf(text, sizeof text, "{\"pid\":%d,\"wait_status\":%d}\n", pid, status));
}

}  // namespace twinrun::preload
