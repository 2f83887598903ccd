// The clock that is used for leases, time limits and the pauses between retries.
//
// It is the system's clock, unless TWINRUN_TEST_CLOCK names a file. That file holds a 64-bit count
// of nanoseconds, which is added to the time. A test raises the count to make time pass at once in
// every twinrun process that it has started.

#ifndef PLATFORM_CLOCK_H_
#define PLATFORM_CLOCK_H_

#include "absl/synchronization/notification.h"
#include "absl/time/time.h"

namespace twinrun {

bool HasTestClock();

absl::Time Now();

// The time since some fixed moment. Unlike Now, it ignores changes to the system's date.
absl::Duration SteadyTime();

// Waits until that much time has passed, or until `cut_short` has been notified.
void Pause(absl::Duration length, const absl::Notification& cut_short = {});

}  // namespace twinrun

#endif  // PLATFORM_CLOCK_H_
