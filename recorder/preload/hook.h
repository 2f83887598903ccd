// Macros and helpers for replacing functions of libc.

#ifndef RECORDER_PRELOAD_HOOK_H_
#define RECORDER_PRELOAD_HOOK_H_

#include <dlfcn.h>

#include <cerrno>

// Marks a definition that replaces libc's.
#define TWINRUN_HOOK extern "C" __attribute__((visibility("default")))

// The function that `name` would be without this library. Threads that race find the same address.
#define TWINRUN_REAL(name)                                     \
  ([] {                                                        \
    static void* found = nullptr;                              \
    void* address = __atomic_load_n(&found, __ATOMIC_RELAXED); \
    if (address == nullptr) {                                  \
      address = twinrun::preload::FindNext(#name);             \
      __atomic_store_n(&found, address, __ATOMIC_RELAXED);     \
    }                                                          \
    return reinterpret_cast<decltype(&(name))>(address);       \
  }())

namespace twinrun::preload {

// A newer glibc keeps some functions only for old programs, under their first version.
inline void* FindNext(const char* name) {
  void* address = dlsym(RTLD_NEXT, name);
  return address != nullptr ? address : dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5");
}

class KeepErrno {
 public:
  KeepErrno() = default;
  KeepErrno(const KeepErrno&) = delete;
  ~KeepErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

}  // namespace twinrun::preload

#endif  // RECORDER_PRELOAD_HOOK_H_
