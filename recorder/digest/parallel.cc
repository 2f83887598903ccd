#include "recorder/digest/parallel.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <system_error>
#include <thread>
#include <vector>

namespace twinrun {
namespace {

// GNU's entry point, which LLVM's and Intel's runtimes offer too.
using GompParallel = void (*)(void (*work)(void*), void* argument, unsigned threads,
                              unsigned flags);

std::atomic<GompParallel> shared_threads = nullptr;

// Waking a shared thread takes microseconds; starting one takes tens of them.
constexpr size_t kBytesForSharedThreads = size_t{512} << 10;
constexpr size_t kBytesPerOwnThread = size_t{2} << 20;

}  // namespace

bool ShareOpenMpThreads(const char* library) {
  void* handle = dlopen(library, RTLD_NOLOAD | RTLD_LAZY);
  void* entry = handle == nullptr ? nullptr : dlsym(handle, "GOMP_parallel");
  if (entry == nullptr) return false;
  // GNU's runtime hangs in a forked child, where its threads are gone.
  if (pthread_atfork(nullptr, nullptr, [] { shared_threads = nullptr; }) != 0) return false;
  shared_threads = reinterpret_cast<GompParallel>(entry);
  return true;
}

int ThreadsWorthUsing(size_t bytes, int limit) {
  limit = std::max(limit, 1);
  // All shared threads are used or none, since OpenMP may end those that a smaller team leaves out.
  if (shared_threads != nullptr) return bytes >= kBytesForSharedThreads ? limit : 1;
  return static_cast<int>(std::clamp<size_t>(bytes / kBytesPerOwnThread, 1, limit));
}

void RunOnThreads(int threads, void (*work)(void*), void* argument) {
  if (const GompParallel parallel = shared_threads; parallel != nullptr && threads > 1) {
    parallel(work, argument, threads, 0);
    return;
  }
  std::vector<std::jthread> helpers;
  for (int i = 1; i < threads; ++i) {
    try {
      helpers.emplace_back(work, argument);
    } catch (const std::system_error&) {
      break;  // At the process's limit on threads. Those that did start do all the work.
    }
  }
  work(argument);
}

}  // namespace twinrun
