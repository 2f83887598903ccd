#include "recorder/twinrun_recorder.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <memory>
#include <new>
#include <span>
#include <vector>

#include "recorder/digest.h"
#include "recorder/instruction_set.h"
#include "recorder/libraries.h"
#include "recorder/parallel.h"
#include "recorder/strided.h"
#include "recorder/trace_writer.h"

namespace trace = twinrun::trace;
using Clock = std::chrono::steady_clock;

struct twinrun_stream {
  trace::Writer writer;
  Clock::time_point opened = Clock::now();
  // Kept between records, to spare the allocations.
  trace::Record record;
  std::vector<twinrun_tensor> tensors;
  std::vector<twinrun::Digest> digests;
};

namespace {

// No exception may cross into the caller, which may not be C++.
template <typename Function>
int Guarded(Function function) noexcept {
  try {
    return function();
  } catch (const std::bad_alloc&) {
    return ENOMEM;
  } catch (...) {
    return EIO;
  }
}

int64_t Nanoseconds(Clock::duration duration) { return std::chrono::nanoseconds(duration).count(); }

int FillEntries(twinrun_stream& stream, std::span<const twinrun_entry> entries, int threads) {
  stream.tensors.clear();
  for (const twinrun_entry& entry : entries) {
    if (!twinrun::IsWellFormed(entry.tensor)) return EINVAL;
    if (entry.verbatim == 0) {
      stream.tensors.push_back(entry.tensor);
    } else if (entry.tensor.size > TWINRUN_DIGEST_SIZE || entry.tensor.layout != nullptr) {
      return EINVAL;
    }
  }
  stream.digests.resize(stream.tensors.size());
  twinrun::DigestTensors(stream.tensors, threads, stream.digests);

  stream.record.entries.clear();
  auto digest = stream.digests.begin();
  for (const twinrun_entry& entry : entries) {
    twinrun::Digest value = {};
    if (entry.verbatim == 0) {
      value = *digest++;
    } else if (entry.tensor.size > 0) {
      std::memcpy(value.data(), entry.tensor.data, entry.tensor.size);
    }
    stream.record.entries.push_back({static_cast<uint32_t>(entry.slot), value});
  }
  return 0;
}

}  // namespace

int twinrun_abi_version(void) { return TWINRUN_ABI_VERSION; }

const char* twinrun_instruction_set(void) { return twinrun::BestInstructionSet().name; }

int twinrun_share_threads(const char* library) {
  return twinrun::ShareOpenMpThreads(library) ? 0 : ENOENT;
}

int twinrun_digest(const twinrun_tensor* tensors, size_t count, int threads, uint8_t* digests) {
  return twinrun_digest_with(twinrun_instruction_set(), tensors, count, threads, digests);
}

int twinrun_digest_with(const char* instruction_set, const twinrun_tensor* tensors, size_t count,
                        int threads, uint8_t* digests) {
  return Guarded([&] {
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

int twinrun_stream_open(const char* path, const char* key, int32_t rank, uint32_t flags,
                        twinrun_stream** stream) {
  return Guarded([&] {
    if (rank < 0) return EINVAL;
    auto opened = std::make_unique<twinrun_stream>();
    const int error = opened->writer.Open(path, {.key = key, .rank = rank, .flags = flags});
    if (error == 0) *stream = opened.release();
    return error;
  });
}

int twinrun_stream_define(twinrun_stream* stream, uint32_t component, uint32_t flags,
                          const char* name, const char* dtype, const int64_t* shape,
                          size_t dimensions, int32_t* slot) {
  return Guarded([&] {
    if (component < 1 || component > trace::kLastComponent || flags > trace::kAllSlotFlags ||
        std::any_of(shape, shape + dimensions, [](int64_t length) { return length < 0; })) {
      return EINVAL;
    }
    *slot = static_cast<int32_t>(
        stream->writer.Define({.component = static_cast<trace::Component>(component),
                               .flags = flags,
                               .name = name,
                               .dtype = dtype,
                               .shape = {shape, shape + dimensions}}));
    return 0;
  });
}

int twinrun_stream_record(twinrun_stream* stream, uint32_t kind, int64_t step, const char* label,
                          int64_t recorder_ns, const twinrun_entry* entries, size_t count,
                          int threads) {
  return Guarded([&] {
    if (kind < 1 || kind > static_cast<uint8_t>(trace::RecordKind::kClosing) || step < 0 ||
        recorder_ns < 0) {
      return EINVAL;
    }
    const Clock::time_point start = Clock::now();
    if (const int error = FillEntries(*stream, {entries, count}, threads)) return error;
    const Clock::time_point end = Clock::now();
    trace::Record& record = stream->record;
    record.kind = static_cast<trace::RecordKind>(kind);
    record.step = step;
    record.label = label;
    record.time_ns = Nanoseconds(end - stream->opened);
    record.recorder_ns = recorder_ns + Nanoseconds(end - start);
    return stream->writer.Append(record);
  });
}

int twinrun_stream_close(twinrun_stream* stream, uint32_t reason) {
  const std::unique_ptr<twinrun_stream> owned(stream);
  if (reason < 1 || reason > static_cast<uint8_t>(trace::EndReason::kFailed)) return EINVAL;
  return Guarded([&] { return owned->writer.Close(static_cast<trace::EndReason>(reason)); });
}

int twinrun_visit_libraries(void (*visit)(const char* path, const char* build_id)) {
  return Guarded([&] {
    for (const twinrun::Library& library : twinrun::LoadedLibraries()) {
      visit(library.path.c_str(), library.build_id.c_str());
    }
    return 0;
  });
}
