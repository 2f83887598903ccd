#include "platform/clock.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>

#include "absl/time/clock.h"
#include "platform/files.h"

namespace twinrun {
namespace {

// How often Pause checks whether a test has advanced the clock.
constexpr absl::Duration kTestClockPoll = absl::Milliseconds(20);

using Count = std::atomic<int64_t>;

// Null if there is no test clock.
const Count* MapTestClock() {
  const char* path = std::getenv("TWINRUN_TEST_CLOCK");
  if (path == nullptr) return nullptr;
  const absl::StatusOr<Fd> file = OpenFile(path, O_RDONLY);
  if (!file.ok()) return nullptr;
  const void* mapped = mmap(nullptr, sizeof(Count), PROT_READ, MAP_SHARED, file->get(), 0);
  return mapped == MAP_FAILED ? nullptr : static_cast<const Count*>(mapped);
}

const Count* TestClock() {
  static const Count* const count = MapTestClock();
  return count;
}

absl::Duration Skipped() { return absl::Nanoseconds(HasTestClock() ? TestClock()->load() : 0); }

}  // namespace

bool HasTestClock() { return TestClock() != nullptr; }

absl::Time Now() { return absl::Now() + Skipped(); }

absl::Duration SteadyTime() {
  return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch()) + Skipped();
}

void Pause(absl::Duration length, const absl::Notification& cut_short) {
  const absl::Duration end = SteadyTime() + length;
  for (absl::Duration left = length; left > absl::ZeroDuration(); left = end - SteadyTime()) {
    if (cut_short.WaitForNotificationWithTimeout(HasTestClock() ? std::min(left, kTestClockPoll)
                                                                : left))
      return;
  }
}

}  // namespace twinrun
