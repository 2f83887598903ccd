#include "client/terminal/interrupts.h"

#include <semaphore.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <utility>

namespace twinrun {
namespace {

constexpr int kSignals[] = {SIGINT, SIGTERM, SIGHUP};

// sem_post is one of the few things that a signal handler may call.
sem_t woken;
// The number of the first signal received, or 0.
std::atomic<int> received = 0;
// When it arrived. One Ctrl-C can arrive twice: from the terminal, and forwarded by a parent.
std::atomic<int64_t> first_ms = 0;
constexpr int64_t kEchoMs = 500;

void SetHandlers(void (*handler)(int)) {
  for (const int number : kSignals) {
    struct sigaction action = {};
    // Under nohup, SIGHUP stays ignored.
    if (number == SIGHUP && sigaction(number, nullptr, &action) == 0 &&
        action.sa_handler == SIG_IGN)
      continue;
    action = {};
    action.sa_handler = handler;
    action.sa_flags = SA_RESTART;
    sigaction(number, &action, nullptr);
  }
}

void OnSignal(int number) {
  timespec time = {};
  clock_gettime(CLOCK_MONOTONIC, &time);
  const int64_t now_ms = time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  if (int64_t first = 0; first_ms.compare_exchange_strong(first, now_ms)) {
    received = number;
    sem_post(&woken);
  } else if (now_ms - first > kEchoMs) {
    SetHandlers(SIG_DFL);
    raise(number);
  }
}

}  // namespace

InterruptHandler::InterruptHandler(std::function<void(int)> handle) {
  sem_init(&woken, 0, 0);
  received = 0;
  first_ms = 0;
  thread_ = std::thread([handle = std::move(handle)] {
    while (sem_wait(&woken) != 0) {
    }
    if (received != 0) handle(received);
  });
  SetHandlers(OnSignal);
}

InterruptHandler::~InterruptHandler() {
  SetHandlers(SIG_DFL);
  sem_post(&woken);
  thread_.join();
}

}  // namespace twinrun
