// Turns exceptions into the error numbers of the C ABI, whose callers may not be C++.

#ifndef RECORDER_ABI_ERRORS_H_
#define RECORDER_ABI_ERRORS_H_

#include <cerrno>
#include <cstdio>
#include <new>
#include <system_error>

#include "recorder/cuda/driver.h"

namespace twinrun {

// It is a plain array, since thread-local objects are destroyed before exit handlers close traces.
inline thread_local char gpu_error[256];

template <typename Function>
int Contained(Function function) noexcept {
  gpu_error[0] = '\0';
  try {
    return function();
  } catch (const cuda::Error& error) {
    std::snprintf(gpu_error, sizeof gpu_error, "%s", error.what());
    return error.number();
  } catch (const std::system_error& error) {
    return error.code().value();
  } catch (const std::bad_alloc&) {
    return ENOMEM;
  } catch (...) {
    return EIO;
  }
}

}  // namespace twinrun

#endif  // RECORDER_ABI_ERRORS_H_
