// The recorder's C ABI: digests of tensors, and traces that hold them.
//
// The library needs nothing beyond libc, and keeps no threads between calls, so it loads beside any
// build of torch and survives a fork. Functions that return int give 0, or an errno value. A stream
// is used by one thread at a time. docs/formats.md describes the digest and the trace.

#ifndef RECORDER_TWINRUN_RECORDER_H_
#define RECORDER_TWINRUN_RECORDER_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TWINRUN_EXPORT __attribute__((visibility("default")))

// Grows when functions are added. None is ever changed or removed.
#define TWINRUN_ABI_VERSION 1
#define TWINRUN_DIGEST_SIZE 16

// A tensor in host memory, which is read during the call and never written.
typedef struct twinrun_tensor {
  const void* data;
  // The number of elements times the size of one, in bytes.
  int64_t size;
  // Null if the elements lie in row-major order with no gaps. Otherwise: the size of an element in
  // bytes, the number of dimensions, each dimension's length, and each one's stride in elements.
  const int64_t* layout;
} twinrun_tensor;

// One value of a record.
typedef struct twinrun_entry {
  // From twinrun_stream_define.
  int32_t slot;
  // If not 0, `tensor` is at most 16 contiguous bytes to store as they are: a scalar, or a digest
  // that was taken earlier.
  int32_t verbatim;
  twinrun_tensor tensor;
} twinrun_entry;

// The trace of one process, or of one model that trains in a thread.
typedef struct twinrun_stream twinrun_stream;

TWINRUN_EXPORT int twinrun_abi_version(void);

// "avx512", "avx2" or "baseline": the code that digests on this CPU.
TWINRUN_EXPORT const char* twinrun_instruction_set(void);

// Digests on the OpenMP threads of the named library, if it is loaded and has them. They are awake
// and spinning after each operator, so other threads would have to fight them for their cores.
// Returns ENOENT if there are none. A forked child goes back to threads of its own.
TWINRUN_EXPORT int twinrun_share_threads(const char* library);

// Writes one digest for each tensor to `digests`, using up to `threads` threads.
TWINRUN_EXPORT int twinrun_digest(const twinrun_tensor* tensors, size_t count, int threads,
                                  uint8_t* digests);

// The same with the named instruction set, to prove that it agrees with the others. Returns ENOTSUP
// if this CPU lacks it.
TWINRUN_EXPORT int twinrun_digest_with(const char* instruction_set, const twinrun_tensor* tensors,
                                       size_t count, int threads, uint8_t* digests);

// Creates a trace file. `flags` are the trace format's stream flags.
TWINRUN_EXPORT int twinrun_stream_open(const char* path, const char* key, int32_t rank,
                                       uint32_t flags, twinrun_stream** stream);

// Gives the slot of a value, with the dtype and shape that it has in the records that follow.
// `component` and `flags` are the trace format's.
TWINRUN_EXPORT int twinrun_stream_define(twinrun_stream* stream, uint32_t component, uint32_t flags,
                                         const char* name, const char* dtype, const int64_t* shape,
                                         size_t dimensions, int32_t* slot);

// Digests the entries and appends them as one record. `kind` is the trace format's record kind.
// `label` is the file name of a save, and otherwise empty. `recorder_ns` is the time that the
// caller has spent on recording since the last record.
TWINRUN_EXPORT int twinrun_stream_record(twinrun_stream* stream, uint32_t kind, int64_t step,
                                         const char* label, int64_t recorder_ns,
                                         const twinrun_entry* entries, size_t count, int threads);

// Completes the trace with the trace format's end reason, and frees the stream, even on failure.
TWINRUN_EXPORT int twinrun_stream_close(twinrun_stream* stream, uint32_t reason);

// Calls `visit` with the path of each loaded library and its ELF build id in hex, which is empty
// if it has none.
TWINRUN_EXPORT int twinrun_visit_libraries(void (*visit)(const char* path, const char* build_id));

#ifdef __cplusplus
}
#endif

#endif  // RECORDER_TWINRUN_RECORDER_H_
