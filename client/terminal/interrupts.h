// Turns Ctrl-C, SIGTERM and SIGHUP into a call, made on an ordinary thread.

#ifndef CLIENT_TERMINAL_INTERRUPTS_H_
#define CLIENT_TERMINAL_INTERRUPTS_H_

#include <functional>
#include <thread>

namespace twinrun {

// While one exists, the first of those signals calls `handle` on the handler's own thread. Another
// signal over half a second later ends the process. At most one may exist at a time.
class InterruptHandler {
 public:
  explicit InterruptHandler(std::function<void(int signal)> handle);
  InterruptHandler(const InterruptHandler&) = delete;
  ~InterruptHandler();

 private:
  std::thread thread_;
};

}  // namespace twinrun

#endif  // CLIENT_TERMINAL_INTERRUPTS_H_
