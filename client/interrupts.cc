#include "client/interrupts.h"

#include <semaphore.h>

#include <atomic>
#include <csignal>
#include <utility>

namespace twinrun {
namespace {

constexpr int kSignals[] = {SIGINT, SIGTERM, SIGHUP};

// sem_post is one of the few things that a signal handler may call.
sem_t woken;
std::atomic<bool> interrupted = false;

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

void OnSignal(int) {
  SetHandlers(SIG_DFL);
  interrupted = true;
  sem_post(&woken);
}

}  // namespace

InterruptHandler::InterruptHandler(std::function<void()> handle) {
  sem_init(&woken, 0, 0);
  interrupted = false;
  thread_ = std::thread([handle = std::move(handle)] {
    while (sem_wait(&woken) != 0) {
    }
    if (interrupted) handle();
  });
  SetHandlers(OnSignal);
}

InterruptHandler::~InterruptHandler() {
  SetHandlers(SIG_DFL);
  sem_post(&woken);
  thread_.join();
}

}  // namespace twinrun
