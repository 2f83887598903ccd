#include "recorder/twinrun_recorder.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "recorder/abi/errors.h"
#include "recorder/abi/reading.h"
#include "recorder/abi/record_queue.h"
#include "recorder/cuda/proven_devices.h"
#include "recorder/digest/digest.h"
#include "recorder/digest/instruction_set.h"
#include "recorder/digest/parallel.h"
#include "recorder/digest/sketch.h"
#include "recorder/digest/strided.h"
#include "recorder/session/libraries.h"

namespace trace = twinrun::trace;
using Clock = std::chrono::steady_clock;

struct twinrun_stream {
  twinrun::RecordQueue records;
  Clock::time_point opened = Clock::now();
};

namespace {

using twinrun::Contained;

// This is a plain array for the same reason as `gpu_error` in errors.h.
thread_local char library_version[32];

int64_t Nanoseconds(Clock::duration duration) { return std::chrono::nanoseconds(duration).count(); }

}  // namespace

int twinrun_abi_version(void) { return TWINRUN_ABI_VERSION; }

const char* twinrun_instruction_set(void) { return twinrun::BestInstructionSet().name; }

int twinrun_share_threads(const char* library) {
  return twinrun::ShareOpenMpThreads(library) ? 0 : ENOENT;
}

int twinrun_digest(const twinrun_tensor* tensors, size_t count, int threads, uint8_t* digests) {
  return twinrun_digest_with(twinrun_instruction_set(), tensors, count, threads, digests);
}

void twinrun_sketch_of(const double* precise, const double* real, size_t count,
                       twinrun_sketch* sketch) {
  *sketch = twinrun::SketchOf({precise, count}, {real, count});
}

int twinrun_sample(const double* precise, const double* real, size_t count, uint64_t* samples,
                   int most) {
  return static_cast<int>(
      twinrun::SamplesOf({precise, count}, {real, count}, {samples, samples + most}));
}

int twinrun_digest_with(const char* instruction_set, const twinrun_tensor* tensors, size_t count,
                        int threads, uint8_t* digests) {
  return Contained([&] {
    if (!std::all_of(tensors, tensors + count, twinrun::IsWellFormed)) return EINVAL;
    for (const twinrun::InstructionSet& usable : twinrun::UsableInstructionSets()) {
      if (std::strcmp(usable.name, instruction_set) != 0) continue;
      twinrun::DigestTensors({tensors, count}, threads,
                             {reinterpret_cast<twinrun::Digest*>(digests), count}, usable);
      return 0;
    }
    return ENOTSUP;
  });
}

const char* twinrun_gpu_error(void) { return twinrun::gpu_error; }

int twinrun_gpu_check(int index) {
  return Contained([&] {
    twinrun::cuda::ProvenDevice(index);
    return 0;
  });
}

int twinrun_read(const twinrun_entry* entries, size_t count, int threads, void* const* gpu_streams,
                 twinrun_reading** reading) {
  return Contained([&] {
    auto started = std::make_unique<twinrun_reading>();
    if (!started->Start({entries, count}, threads, gpu_streams)) return EINVAL;
    *reading = started.release();
    return 0;
  });
}

int twinrun_reading_wait(const twinrun_reading* reading, uint8_t* values) {
  return Contained([&] {
    const std::span digests(reinterpret_cast<twinrun::Digest*>(values), reading->size());
    return reading->Get(/*wait=*/true, digests) ? 0 : EIO;
  });
}

void twinrun_reading_free(twinrun_reading* reading) { delete reading; }

int twinrun_stream_open(const char* path, const char* key, int32_t rank, uint32_t flags,
                        twinrun_stream** stream) {
  return Contained([&] {
    if (rank < 0) return EINVAL;
    auto opened = std::make_unique<twinrun_stream>();
    const int error = opened->records.Open(path, {.key = key, .rank = rank, .flags = flags});
    if (error == 0) *stream = opened.release();
    return error;
  });
}

int twinrun_stream_define(twinrun_stream* stream, uint32_t component, uint32_t flags,
                          const char* name, const char* dtype, const int64_t* shape,
                          size_t dimensions, int32_t* slot) {
  return Contained([&] {
    if (component < 1 || component > trace::kLastComponent || flags > trace::kAllSlotFlags ||
        std::any_of(shape, shape + dimensions, [](int64_t length) { return length < 0; })) {
      return EINVAL;
    }
    *slot = static_cast<int32_t>(
        stream->records.Define({.component = static_cast<trace::Component>(component),
                                .flags = flags,
                                .name = name,
                                .dtype = dtype,
                                .shape = {shape, shape + dimensions}}));
    return 0;
  });
}

int twinrun_stream_record(twinrun_stream* stream, uint32_t kind, int64_t step, const char* label,
                          int64_t recorder_ns, const twinrun_entry* entries, size_t count,
                          int threads, void* const* gpu_streams) {
  return Contained([&] {
    if (kind < 1 || kind > static_cast<uint8_t>(trace::RecordKind::kClosing) || step < 0 ||
        recorder_ns < 0) {
      return EINVAL;
    }
    const Clock::time_point start = Clock::now();
    twinrun::Reading reading;
    if (!reading.Start({entries, count}, threads, gpu_streams)) return EINVAL;
    const Clock::time_point end = Clock::now();
    trace::Record record = {.kind = static_cast<trace::RecordKind>(kind),
                            .step = step,
                            .time_ns = Nanoseconds(end - stream->opened),
                            .recorder_ns = recorder_ns + Nanoseconds(end - start),
                            .label = label,
                            .entries = std::vector<trace::Entry>(count)};
    for (size_t i = 0; i < count; ++i) record.entries[i].slot = entries[i].slot;
    return stream->records.Append(std::move(record), std::move(reading));
  });
}

int twinrun_stream_close(twinrun_stream* stream, uint32_t reason) {
  const std::unique_ptr<twinrun_stream> owned(stream);
  if (reason < 1 || reason > static_cast<uint8_t>(trace::EndReason::kFailed)) return EINVAL;
  return Contained([&] { return owned->records.Close(static_cast<trace::EndReason>(reason)); });
}

int twinrun_visit_libraries(void (*visit)(const char* path, const char* build_id)) {
  return Contained([&] {
    for (const twinrun::Library& library : twinrun::LoadedLibraries()) {
      visit(library.path.c_str(), library.build_id.c_str());
    }
    return 0;
  });
}

const char* twinrun_library_version(const char* name) {
  library_version[0] = '\0';
  Contained([&] {
    return std::snprintf(library_version, sizeof library_version, "%s",
                         twinrun::NvidiaLibraryVersion(name).c_str());
  });
  return library_version;
}
