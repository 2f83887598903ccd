// Any bytes must be safe to read as a trace, and a trace never differs from itself.

#include <fcntl.h>

#include "absl/log/check.h"
#include "audit/compare/scalars.h"
#include "audit/compare/stream_comparison.h"
#include "recorder/digest/instruction_set.h"
#include "tests/fuzz/scratch.h"

namespace twinrun {
namespace {

// The input as frames of a type, a size and a payload. Without sound checksums, the reader would
// never get as far as a payload.
std::string Framed(std::string_view input) {
  std::string file(trace::kMagic);
  file.append(reinterpret_cast<const char*>(&trace::kVersion), sizeof trace::kVersion);
  while (input.size() >= 2) {
    const auto type = static_cast<trace::FrameType>(input[0] & 7);
    const std::string_view payload = input.substr(2, static_cast<uint8_t>(input[1]));
    input.remove_prefix(2 + payload.size());
    const auto size = static_cast<uint32_t>(payload.size());
    const trace::FrameHeader header = {size, type, 0, trace::HeaderCheck(size, type)};
    const size_t covered = file.size() - sizeof(Digest);
    file.append(reinterpret_cast<const char*>(&header), sizeof header).append(payload);
    Digest sum;
    BestInstructionSet().hash(&file[covered], file.size() - covered, &sum);
    file.append(sum.begin(), sum.end());
  }
  return file;
}

void Read(std::string_view bytes) {
  const fs::path path = testonly::Scratch() / "fuzzed.trace";
  CHECK_OK(WriteAt(*OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC), path, 0, bytes));
  trace::Reader reader(path);
  while (reader.Next() != nullptr) {
  }
  ForEachScalar(path, [](int64_t, std::string_view, double) { return true; });
  StreamComparison comparison(path, path, 1);
  comparison.Finish(/*both_runs_sound=*/false);
  CHECK(!comparison.divergence());
}

}  // namespace
}  // namespace twinrun

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const std::string_view input(data, size);
  if (input.empty()) return 0;
  // The first byte says whether to damage the file, and where.
  std::string file = twinrun::Framed(input.substr(1));
  const auto damage = static_cast<uint8_t>(input[0]);
  if (damage % 4 == 1) file.resize(file.size() * damage / 256);
  if (damage % 4 == 2) file[file.size() * damage / 256] ^= 1;
  twinrun::Read(damage % 4 == 3 ? input.substr(1) : file);
  return 0;
}
