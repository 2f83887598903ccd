// Turns the failure of a system call into an exception, which the supervisor reports.

#ifndef WORKER_SUPERVISOR_CHECKED_H_
#define WORKER_SUPERVISOR_CHECKED_H_

#include <cerrno>
#include <system_error>

namespace twinrun {

// Returns `result` unless it is negative.
template <typename Number>
Number Checked(Number result, const char* action) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), action);
  return result;
}

}  // namespace twinrun

#endif  // WORKER_SUPERVISOR_CHECKED_H_
