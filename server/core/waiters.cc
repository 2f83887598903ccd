#include "server/core/waiters.h"

#include <iterator>
#include <utility>

namespace twinrun {

Waiters::Waiters() {
  ticker_.Start([this] { RunChecks(/*closing=*/false); });
}

void Waiters::Add(Check check) {
  {
    const absl::MutexLock lock(mutex_);
    if (!closed_) {
      checks_.push_back(std::move(check));
      ticker_.Wake();
      return;
    }
  }
  check(/*closing=*/true);
}

void Waiters::Close() {
  ticker_.Stop();
  RunChecks(/*closing=*/true);
}

void Waiters::RunChecks(bool closing) {
  std::vector<Check> checks;
  {
    const absl::MutexLock lock(mutex_);
    closed_ = closing;
    checks.swap(checks_);
  }
  std::erase_if(checks, [&](const Check& check) { return check(closing); });
  const absl::MutexLock lock(mutex_);
  checks_.insert(checks_.begin(), std::make_move_iterator(checks.begin()),
                 std::make_move_iterator(checks.end()));
}

}  // namespace twinrun
