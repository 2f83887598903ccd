// Python only notes a signal, and runs its handler between two instructions. So a SIGTERM that
// comes just before a blocking call is not handled until that returns, which for a pool's idle
// worker is never. Sending it again interrupts the call.

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <ctime>

#include "recorder/preload/hook.h"

namespace twinrun::preload {
namespace {

struct sigaction pythons_action;
pid_t repeating_in = 0;

void NoteAndRepeat(int number) {
  const KeepErrno keep;
  pythons_action.sa_handler(number);
  if (repeating_in == getpid()) return;
  repeating_in = getpid();
  sigevent event = {};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = number;
  const timespec pause = {.tv_sec = 0, .tv_nsec = 200'000'000};
  const itimerspec times = {.it_interval = pause, .it_value = pause};
  if (int timer = 0; syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) == 0)
    syscall(SYS_timer_settime, timer, 0, &times, nullptr);
}

}  // namespace
}  // namespace twinrun::preload

// The probe calls this once it has set a handler that ends the process.
TWINRUN_HOOK void twinrun_preload_repeat_sigterm() {
  sigaction(SIGTERM, nullptr, &twinrun::preload::pythons_action);
  struct sigaction action = twinrun::preload::pythons_action;
  action.sa_handler = twinrun::preload::NoteAndRepeat;
  sigaction(SIGTERM, &action, nullptr);
}
