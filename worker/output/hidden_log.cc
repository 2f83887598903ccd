#include "worker/output/hidden_log.h"

#include <fcntl.h>

#include <string>

#include "absl/status/status_macros.h"
#include "platform/limits.h"

namespace twinrun {

absl::Status HiddenLog::CatchUp(const Secrets& secrets, bool to_the_end) {
  constexpr size_t kPiece = 1 << 20;
  while (written_ <= kMaxLogSize) {
    ABSL_ASSIGN_OR_RETURN(std::string text, ReadFile(path_, read_, kPiece));
    if (const bool is_last = text.size() < kPiece; !is_last || !to_the_end) {
      size_t end = text.find_last_of("\r\n");
      // A line that fills a piece is cut between two of its words, if it has any.
      if (end == text.npos && !is_last) end = std::min(text.find_last_of(" \t,"), kPiece - 1);
      text.resize(end + 1);
    }
    if (text.empty()) break;
    const std::string hidden = secrets.Hide(text);
    ABSL_ASSIGN_OR_RETURN(const Fd copy, OpenFile(copy_, O_WRONLY | O_CREAT));
    ABSL_RETURN_IF_ERROR(WriteAt(copy, copy_, written_, hidden));
    read_ += std::ssize(text);
    written_ += std::ssize(hidden);
  }
  return absl::OkStatus();
}

}  // namespace twinrun
