// Calls that wait for something to change, without holding a thread each.

#ifndef SERVER_CORE_WAITERS_H_
#define SERVER_CORE_WAITERS_H_

#include <functional>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/core/ticker.h"

namespace twinrun {

// Thread-safe.
class Waiters {
 public:
  // Returns whether its call is over. With `closing` it must end the call at once.
  using Check = std::function<bool(bool closing)>;

  Waiters();
  ~Waiters() { Close(); }

  // The check runs on this object's own thread, where it may use the store, until it returns true.
  void Add(Check check);
  void Wake() { ticker_.Wake(); }
  // Ends every call, and from now on each new one.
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
