// Lets gRPC calls wait for a change without holding a thread each.

#ifndef SERVER_CORE_WAITERS_H_
#define SERVER_CORE_WAITERS_H_

#include <functional>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/core/ticker.h"

namespace twinrun {

// Thread-safe. It owns one thread, which runs every check at each Wake and at intervals.
class Waiters {
 public:
  // Returns whether its call has ended. If `closing` is true, it must end the call at once.
  using Check = std::function<bool(bool closing)>;

  Waiters();
  ~Waiters() { Close(); }

  // Runs the check repeatedly until it returns true. The check may use the store.
  void Add(Check check);
  void Wake() { ticker_.Wake(); }
  // Ends every waiting call. Calls that are added later end at once.
  void Close();

 private:
  void RunChecks(bool closing);

  absl::Mutex mutex_;
  std::vector<Check> checks_;
  bool closed_ = false;
  Ticker ticker_;
};

}  // namespace twinrun

#endif  // SERVER_CORE_WAITERS_H_
