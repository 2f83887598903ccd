// Follows a file of the probe folder to which each host appends its own version.

#ifndef WORKER_PROBE_HOST_LOGS_H_
#define WORKER_PROBE_HOST_LOGS_H_

#include <map>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "platform/files.h"

namespace twinrun {

// ProbeConfig.host says how they are named. Not thread-safe.
class HostLogs {
 public:
  // It gets the host's number, which is 0 for the first, and returns how many bytes it has used.
  using Taker = absl::FunctionRef<size_t(int host, std::string_view text)>;

  HostLogs(fs::path folder, const std::string& name) : folder_(std::move(folder)), name_(name) {}

  // Hands over what each file has beyond the bytes that have been used.
  absl::Status Read(Taker take);
  // Returns all of that, end to end, and leaves out what cannot be read.
  std::string ReadAll();

 private:
  struct Log {
    int host;
    int64_t offset = 0;
  };
  fs::path folder_;
  std::string name_;
  std::map<std::string, Log> logs_ = {{name_, {0}}};
};

}  // namespace twinrun

#endif  // WORKER_PROBE_HOST_LOGS_H_
