// The service's structured log: one JSON object on each line.

#ifndef SERVER_MONITORING_EVENT_LOG_H_
#define SERVER_MONITORING_EVENT_LOG_H_

#include <atomic>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "server/scheduling/scheduler.h"

namespace twinrun {

// Thread-safe. It never waits: a line that its reader has no room for is dropped, and counted.
class EventLog {
 public:
  using Fields = std::initializer_list<std::pair<std::string_view, std::string_view>>;

  // Writes to `fd`, which it does not own. If that is -1, it writes nothing.
  explicit EventLog(int fd) : fd_(fd) {}

  void Info(std::string_view event, Fields fields) { Write("info", event, fields); }
  void Warning(std::string_view event, Fields fields) { Write("warning", event, fields); }
  void Note(const JobChange& change);

  int64_t dropped() const { return dropped_; }

 private:
  void Write(std::string_view level, std::string_view event, Fields fields);

  const int fd_;
  absl::Mutex mutex_;
  std::atomic<int64_t> dropped_ = 0;
};

}  // namespace twinrun

#endif  // SERVER_MONITORING_EVENT_LOG_H_
