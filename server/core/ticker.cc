#include "server/core/ticker.h"

#include <utility>

namespace twinrun {

void Ticker::Start(std::function<void()> tick) {
  thread_ = std::thread([this, tick = std::move(tick)] {
    constexpr absl::Duration kInterval = absl::Milliseconds(100);
    while (true) {
      tick();
      const absl::MutexLock lock(mutex_);
      mutex_.AwaitWithTimeout(absl::Condition(&woken_), kInterval);
      if (stopped_) return;
      woken_ = false;
    }
  });
}

void Ticker::Wake() {
  const absl::MutexLock lock(mutex_);
  woken_ = true;
}

void Ticker::Stop() {
  {
    const absl::MutexLock lock(mutex_);
    woken_ = stopped_ = true;
  }
  if (thread_.joinable()) thread_.join();
}

}  // namespace twinrun
