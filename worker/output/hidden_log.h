// Copies a log as it grows, with its secrets hidden. Only the copy leaves the worker.

#ifndef WORKER_OUTPUT_HIDDEN_LOG_H_
#define WORKER_OUTPUT_HIDDEN_LOG_H_

#include <cstdint>
#include <utility>

#include "absl/status/status.h"
#include "platform/files.h"
#include "platform/secrets.h"

namespace twinrun {

class HiddenLog {
 public:
  explicit HiddenLog(fs::path path) : path_(std::move(path)), copy_(path_.native() + ".hidden") {}

  // Copies the whole lines that are new, since a secret may arrive in pieces. With `to_the_end`, it
  // copies the rest too. It stops once the copy is over the limit for a log.
  absl::Status CatchUp(const Secrets& secrets, bool to_the_end);

  const fs::path& copy() const { return copy_; }
  int64_t size() const { return written_; }

 private:
  fs::path path_;
  fs::path copy_;
  int64_t read_ = 0;
  int64_t written_ = 0;
};

}  // namespace twinrun

#endif  // WORKER_OUTPUT_HIDDEN_LOG_H_
