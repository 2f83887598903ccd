// A thread that does something whenever it is woken, and at intervals in any case.

#ifndef SERVER_CORE_TICKER_H_
#define SERVER_CORE_TICKER_H_

#include <functional>
#include <thread>

#include "absl/synchronization/mutex.h"

namespace twinrun {

// The intervals catch what no one announces: the passing of time, and other processes' writes.
class Ticker {
 public:
  Ticker() = default;
  Ticker(const Ticker&) = delete;
  ~Ticker() { Stop(); }

  void Start(std::function<void()> tick);
  // May be called at any time, from any thread.
  void Wake();
  // Waits for a tick that is under way.
  void Stop();

 private:
  absl::Mutex mutex_;
  bool woken_ = false;
  bool stopped_ = false;
  std::thread thread_;
};

}  // namespace twinrun

#endif  // SERVER_CORE_TICKER_H_
