// The recorder's C ABI: digests of tensors, traces that hold them, and the session with the worker.
//
// The library needs nothing beyond libc, and keeps no threads between calls, so it loads beside any
// build of torch and survives a fork. It loads NVIDIA's driver only when it is given a GPU's
// tensor. Functions that return int give 0, or an errno value. A stream is used by one thread at a
// time. docs/formats.md describes the digest and the trace.

#ifndef RECORDER_TWINRUN_RECORDER_H_
#define RECORDER_TWINRUN_RECORDER_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TWINRUN_EXPORT __attribute__((visibility("default")))

// Grows when functions are added. None is ever changed or removed.
#define TWINRUN_ABI_VERSION 3
#define TWINRUN_DIGEST_SIZE 16

// A tensor, which is never written. One on the host is read during the call. One on a GPU is read
// in the order of a CUDA stream. Its layout is always on the host, and is read during the call.
typedef struct twinrun_tensor {
  const void* data;
  // The number of elements times the size of one, in bytes.
  int64_t size;
  // Null if the elements lie in row-major order with no gaps. Otherwise: the size of an element in
  // bytes, the number of dimensions, each dimension's length, and each one's stride in elements.
  const int64_t* layout;
} twinrun_tensor;

// The forms of an entry.
enum {
  TWINRUN_DIGEST = 0,
  // The tensor is at most 16 contiguous bytes, to store as they are: a scalar, or a digest.
  TWINRUN_VERBATIM = 1,
  // A value that has been read already: `data` is a twinrun_reading, and `size` an index in it.
  TWINRUN_EARLIER = 2,
};

// Where a tensor lies. GPUs are numbered as CUDA numbers them in this process.
#define TWINRUN_HOST 0
#define TWINRUN_GPU(index) ((index) + 1)

// One value of a record.
typedef struct twinrun_entry {
  // From twinrun_stream_define.
  int32_t slot;
  int16_t form;
  // TWINRUN_HOST or TWINRUN_GPU.
  int16_t device;
  twinrun_tensor tensor;
} twinrun_entry;

// The values of some entries as they were at one moment. Those of a GPU may still be on their way.
typedef struct twinrun_reading twinrun_reading;

// The trace of one process, or of one model that trains in a thread.
typedef struct twinrun_stream twinrun_stream;

// A process's side of the contract with its worker, which twinrun/v1/probe.proto describes. Any
// thread may use it, and so may a forked child.
typedef struct twinrun_session twinrun_session;

#define TWINRUN_SKETCH_FEATURES 4

// Sums over a tensor's elements in float64, and over those that were really computed. Sketches add
// up field by field. recorder/digest/sketch.h explains them.
typedef struct twinrun_sketch {
  // All elements, and those that are NaN or beyond 1e30, which only `bits` includes.
  double count;
  double extremes;
  double sum;
  double square;
  // The sum of the squares of the differences between the real and the precise elements.
  double error_square;
  // On a fine scale and on a coarse one: the features, and how fast they grow with the whole
  // tensor.
  double sums[2][TWINRUN_SKETCH_FEATURES];
  double gains[2][TWINRUN_SKETCH_FEATURES];
  // The sum of a hash of each real element that is not 0.
  uint64_t bits;
} twinrun_sketch;

TWINRUN_EXPORT void twinrun_sketch_of(const double* precise, const double* real, size_t count,
                                      twinrun_sketch* sketch);

// Picks the distinct elements whose first 32 significant bits have the least hashes, and returns
// how many it found. Each sample has 48 bits of that hash, above 16 of a hash of the real element.
TWINRUN_EXPORT int twinrun_sample(const double* precise, const double* real, size_t count,
                                  uint64_t* samples, int most);

// One value of a JSON document.
typedef struct twinrun_field {
  // A JSON pointer, such as "/observation/kind".
  const char* path;
  // Text, or else JSON such as a number.
  const char* value;
  int is_text;
} twinrun_field;

TWINRUN_EXPORT int twinrun_abi_version(void);

// "avx512", "avx2" or "baseline": the code that digests on this CPU.
TWINRUN_EXPORT const char* twinrun_instruction_set(void);

// Makes digests use the OpenMP threads of the named library, if it is loaded and has them. They
// keep spinning after each operator, so other threads would compete with them for the cores.
// Returns ENOENT if there are none. A forked child goes back to threads of its own.
TWINRUN_EXPORT int twinrun_share_threads(const char* library);

// Writes one digest for each tensor of the host to `digests`, using up to `threads` threads.
TWINRUN_EXPORT int twinrun_digest(const twinrun_tensor* tensors, size_t count, int threads,
                                  uint8_t* digests);

// The same with the named instruction set, to prove that it agrees with the others. Returns ENOTSUP
// if this CPU lacks it.
TWINRUN_EXPORT int twinrun_digest_with(const char* instruction_set, const twinrun_tensor* tensors,
                                       size_t count, int threads, uint8_t* digests);

// Why this thread's last call failed, where a GPU was the reason. Otherwise empty.
TWINRUN_EXPORT const char* twinrun_gpu_error(void);

// Checks that tensors can be read on that GPU. The first call loads the kernel and compares its
// digests with the CPU's. If it gives ENODEV, copy that GPU's tensors to the host instead.
TWINRUN_EXPORT int twinrun_gpu_check(int index);

// Reads the entries, whose slots do not matter, without waiting for any GPU. `gpu_streams` holds,
// at the index of each GPU that has one of the tensors, the cudaStream_t to read them on. It can be
// null if none has. Returns EBUSY for a stream that is capturing a graph.
TWINRUN_EXPORT int twinrun_read(const twinrun_entry* entries, size_t count, int threads,
                                void* const* gpu_streams, twinrun_reading** reading);

// Waits for the values, and writes 16 bytes for each entry.
TWINRUN_EXPORT int twinrun_reading_wait(const twinrun_reading* reading, uint8_t* values);

// This is safe at any time, even before the values arrive or a record that uses them is written.
TWINRUN_EXPORT void twinrun_reading_free(twinrun_reading* reading);

// Creates a trace file. `flags` are the trace format's stream flags.
TWINRUN_EXPORT int twinrun_stream_open(const char* path, const char* key, int32_t rank,
                                       uint32_t flags, twinrun_stream** stream);

// Gives the slot of a value, with the dtype and shape that it has in the records that follow.
// `component` and `flags` are the trace format's.
TWINRUN_EXPORT int twinrun_stream_define(twinrun_stream* stream, uint32_t component, uint32_t flags,
                                         const char* name, const char* dtype, const int64_t* shape,
                                         size_t dimensions, int32_t* slot);

// Reads the entries as twinrun_read does, and appends them as one record. With values of a GPU, it
// is written by a later call, once they have arrived. `kind` is the trace format's record kind.
// `label` is the trace format's too, such as the file name of a save. `recorder_ns` is the time
// that the caller has spent on recording since the last record.
TWINRUN_EXPORT int twinrun_stream_record(twinrun_stream* stream, uint32_t kind, int64_t step,
                                         const char* label, int64_t recorder_ns,
                                         const twinrun_entry* entries, size_t count, int threads,
                                         void* const* gpu_streams);

// Waits for the last records, completes the trace with the trace format's end reason, and frees
// the stream, even on failure.
TWINRUN_EXPORT int twinrun_stream_close(twinrun_stream* stream, uint32_t reason);

// Calls `visit` with the path of each loaded library and its ELF build id in hex, which is empty
// if it has none.
TWINRUN_EXPORT int twinrun_visit_libraries(void (*visit)(const char* path, const char* build_id));

// The version of NVIDIA's "cuda" runtime, "cublas", "cudnn" or "nccl", from the library that is
// loaded. Empty if none is. It lasts until this thread's next call, and starts no GPU.
TWINRUN_EXPORT const char* twinrun_library_version(const char* name);

// Joins the run that has this probe folder. Returns EPROTO if its contract has another version.
TWINRUN_EXPORT int twinrun_session_open(const char* folder, twinrun_session** session);
TWINRUN_EXPORT void twinrun_session_close(twinrun_session* session);

// The ProbeConfig in JSON. It lasts as long as the session.
TWINRUN_EXPORT const char* twinrun_session_config(const twinrun_session* session);

// Reads the field of the RunPlan at a JSON pointer. With a `word`, the value says whether the field
// holds that text anywhere. With none it is the field's number, or whether the field is set.
TWINRUN_EXPORT int twinrun_session_plan(const twinrun_session* session, const char* path,
                                        const char* word, int64_t* value);

// The profile's seed for this process. Ranks get different ones, as they would with no seed.
TWINRUN_EXPORT uint32_t twinrun_session_seed(const twinrun_session* session);

// Whether a stream with so many steps must now be closed as stopped. Its thread then waits for the
// worker to kill the process.
TWINRUN_EXPORT int twinrun_session_must_stop(const twinrun_session* session, int64_t steps);

// Names a new file for the worker to send on, such as a trace. The caller frees the path.
TWINRUN_EXPORT int twinrun_session_new_path(twinrun_session* session, const char* suffix,
                                            char** path);

// Sends a ProbeNote, given in JSON. The session adds the process id and the version, and drops an
// observation that it has sent before. To a fingerprint with settings it adds the loaded numeric
// libraries, and it reports each setting of the profile that the script has undone.
TWINRUN_EXPORT int twinrun_session_send(twinrun_session* session, const char* note);

// Writes a JSON object, for callers that have no library to do so. The caller frees the text.
TWINRUN_EXPORT int twinrun_json(const twinrun_field* fields, size_t count, char** text);

#ifdef __cplusplus
}
#endif

#endif  // RECORDER_TWINRUN_RECORDER_H_
