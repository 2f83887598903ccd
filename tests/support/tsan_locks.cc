// Tells ThreadSanitizer of Abseil's locks, which it cannot see inside the prebuilt library.

#include <dlfcn.h>
#include <unistd.h>

#include "absl/base/config.h"
#include "absl/synchronization/notification.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizer chooses these names.
extern "C" {
void __tsan_acquire(void* address);
void __tsan_release(void* address);

const char* __tsan_default_options() { return "ignore_noninstrumented_modules=1"; }

// gRPC hands its own objects from thread to thread with atomics, which are not seen either.
const char* __tsan_default_suppressions() {
  return "race_top:include/grpcpp/\n"
         "race:grpcpp/support/callback_common.h\n"
         "race:~ServerCallbackWriterImpl\n"
         "race:GracefulGoaway\n";
}
}
// NOLINTEND(bugprone-reserved-identifier)

#define QUOTED(word) #word
#define TEXT(word) QUOTED(word)
#define SYMBOL(prefix, rest) prefix "4absl12" TEXT(ABSL_OPTION_INLINE_NAMESPACE_NAME) rest

// Takes the place of a method of the library's. Each gets and gives only words: `a` is the object.
#define AROUND(name, symbol, before, after)                                         \
  void* name(void* a, void* b, void* c) __asm__(symbol);                            \
  __attribute__((no_sanitize_thread)) void* name(void* a, void* b, void* c) {       \
    static void* real = nullptr;                                                    \
    if (real == nullptr) real = dlsym(RTLD_NEXT, symbol);                           \
    before;                                                                         \
    void* result = reinterpret_cast<void* (*)(void*, void*, void*)>(real)(a, b, c); \
    after;                                                                          \
    return result;                                                                  \
  }
#define TIMEOUT "NS0_24synchronization_internal13KernelTimeoutE"

AROUND(Lock, SYMBOL("_ZN", "5Mutex4lockEv"), , __tsan_acquire(a))
AROUND(TryLock, SYMBOL("_ZN", "5Mutex8try_lockEv"), , __tsan_acquire(a))
AROUND(LockShared, SYMBOL("_ZN", "5Mutex11lock_sharedEv"), , __tsan_acquire(a))
AROUND(LockWhen, SYMBOL("_ZN", "5Mutex14LockWhenCommonERKNS0_9ConditionE" TIMEOUT "b"), ,
       __tsan_acquire(a))
AROUND(Unlock, SYMBOL("_ZN", "5Mutex6unlockEv"), __tsan_release(a), )
AROUND(UnlockShared, SYMBOL("_ZN", "5Mutex13unlock_sharedEv"), __tsan_release(a), )
AROUND(Await, SYMBOL("_ZN", "5Mutex11AwaitCommonERKNS0_9ConditionE" TIMEOUT), __tsan_release(a),
       __tsan_acquire(a))
AROUND(Wait, SYMBOL("_ZN", "7CondVar10WaitCommonEPNS0_5MutexE" TIMEOUT), __tsan_release(b),
       __tsan_acquire(b))
AROUND(Notify, SYMBOL("_ZN", "12Notification6NotifyEv"), __tsan_release(a), )
// It holds a signal back until its thread calls into libc, which Abseil's own wait never does.
AROUND(WaitForNotification, SYMBOL("_ZNK", "12Notification19WaitForNotificationEv"),
       while (!static_cast<absl::Notification*>(a)->HasBeenNotified()) usleep(10'000),
       __tsan_acquire(a))
