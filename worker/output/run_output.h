// Follows the traces, journals and logs that a run writes, and sends them on in pieces.

#ifndef WORKER_OUTPUT_RUN_OUTPUT_H_
#define WORKER_OUTPUT_RUN_OUTPUT_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "platform/files.h"
#include "platform/limits.h"
#include "recorder/trace/trace_reader.h"
#include "twinrun/v1/worker_service.pb.h"
#include "worker/output/hidden_log.h"

namespace twinrun {

// The files stay on the worker's disk until the run is over, so a failed Send can be repeated and
// loses nothing. `secrets` must outlive this object. Not thread-safe.
class RunOutput {
 public:
  // The server gets each file under its name and `suffix`, and text with its secrets hidden.
  RunOutput(fs::path folder, std::string suffix, const Secrets& secrets)
      : folder_(std::move(folder)), suffix_(std::move(suffix)), secrets_(secrets) {}

  struct Growth {
    bool traces = false;
    bool logs = false;
  };
  // Looks at what has been written since the last call.
  Growth Follow(bool run_is_over);

  // Sends all that Follow has seen and the server has not acknowledged. `append` adds the lease.
  absl::Status Send(absl::FunctionRef<absl::Status(v1::AppendRequest&)> append);

  // Whether a stream has reached the step to stop at, and whether every stream has ended.
  bool any_stopped() const;
  bool all_ended() const;
  int ranks_with_steps() const;
  // Whether that process has a stream with steps.
  bool HasTrained(pid_t pid) const;
  // The process of each trace that has not ended, by the trace's name on the server. It is 0 for
  // one of another host.
  std::map<std::string, pid_t> OpenTraces() const;

  int64_t steps() const { return steps_; }
  std::vector<std::string> TraceNames() const;
  // The files that hold its evaluation and its results, and how many model calls are in them.
  std::vector<std::string> ResultNames() const;
  int64_t model_calls() const { return model_calls_; }
  std::vector<std::string> LogsOverLimit() const;
  // Returns the last lines of stderr, with secrets hidden.
  std::string StderrTail() const;

 private:
  struct File {
    int64_t size = 0;
    int64_t sent = 0;
    // This is set only for a trace.
    std::optional<trace::Reader> reader;
    // Only traces may be longer than a log.
    bool is_limited = true;
    bool only_saves = false;
    // This is set only for text that the script has written.
    std::optional<HiddenLog> text;

    int64_t ready() const { return text ? text->size() : size; }
    int64_t sendable() const { return is_limited ? std::min(ready(), kMaxLogSize) : size; }
  };

  fs::path folder_;
  std::string suffix_;
  const Secrets& secrets_;
  bool run_is_over_ = false;
  std::map<std::string, File> files_;
  int64_t steps_ = 0;
  int64_t model_calls_ = 0;
};

}  // namespace twinrun

#endif  // WORKER_OUTPUT_RUN_OUTPUT_H_
