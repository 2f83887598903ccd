// Runs one function on several threads.

#ifndef RECORDER_DIGEST_PARALLEL_H_
#define RECORDER_DIGEST_PARALLEL_H_

#include <cstddef>

namespace twinrun {

// Makes RunOnThreads use the OpenMP runtime that a loaded library links. False if there is none.
bool ShareOpenMpThreads(const char* library);

// Returns how many threads, up to `limit`, are worth their start-up cost for this many bytes.
int ThreadsWorthUsing(size_t bytes, int limit);

// Calls `work` on the caller's thread and on up to `threads` - 1 others, and waits for them all.
// There may be fewer, so the calls must share out the work among themselves. `work` must not throw.
void RunOnThreads(int threads, void (*work)(void*), void* argument);

}  // namespace twinrun

#endif  // RECORDER_DIGEST_PARALLEL_H_
