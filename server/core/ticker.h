// A thread that calls a function whenever it is woken, and every 100 ms in any case.

#ifndef SERVER_CORE_TICKER_H_
#define SERVER_CORE_TICKER_H_

#include <functional>
#include <thread>

#include "absl/synchronization/mutex.h"

namespace twinrun {

// The periodic ticks catch changes for which nobody calls Wake: the passing of time, and other
// processes' writes. Only the ticker's owner may call Start and Stop.
class Ticker {
 public:
  Ticker() = default;
  Ticker(const Ticker&) = delete;
  ~Ticker() { Stop(); }

  void Start(std::function<void()> tick);
  // May be called at any time, from any thread.
  void Wake();
  // Stops the thread, after waiting for a tick that is under way.
  void Stop();

 private:
  absl::Mutex mutex_;
  bool woken_ = false;
  bool stopped_ = false;
  std::thread thread_;
};

}  // namespace twinrun

#endif  // SERVER_CORE_TICKER_H_
