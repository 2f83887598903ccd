#include "recorder/cuda/proven_devices.h"

#include <cerrno>
#include <cstring>
#include <map>
#include <random>
#include <string>

#include "recorder/digest/digest.h"

namespace twinrun::cuda {
namespace {

constexpr int64_t kKnownSize = int64_t{320} << 10;

struct Sample {
  int64_t offset;
  int64_t size;
  const int64_t* layout = nullptr;
};

// The samples cover each path through the kernel, at each alignment that it treats differently.
std::vector<Sample> Samples() {
  std::vector<Sample> samples;
  for (const int64_t size : {0,   1,   3,   4,    8,    9,    16,    17,    65,    128,   129,
                             200, 240, 241, 1024, 1025, 5000, 32767, 32768, 32769, 300000}) {
    for (const int64_t offset : {0, 1, 2, 4, 8}) samples.push_back({offset, size});
  }
  static constexpr int64_t kTransposed[] = {4, 2, 300, 200, 1, 300};
  static constexpr int64_t kChannelsLast[] = {2, 4, 20, 30, 7, 7, 1470, 1, 210, 30};
  static constexpr int64_t kExpanded[] = {16, 2, 9, 500, 0, 2};
  static constexpr int64_t kEveryThird[] = {1, 1, 100, 3};
  samples.insert(samples.end(), {{0, 240000, kTransposed},
                                 {2, 58800, kChannelsLast},
                                 {16, 72000, kExpanded},
                                 {1, 100, kEveryThird}});
  return samples;
}

void Prove(Device& device) {
  std::vector<uint8_t> known(kKnownSize);
  std::mt19937 random;
  for (uint8_t& byte : known) byte = static_cast<uint8_t>(random());
  const ContextScope scope(device.context());
  // The check has its own stream, so that it does not wait for what training has queued.
  CUstream stream = nullptr;
  Check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  // It is never freed, since that would wait for the whole device.
  CUdeviceptr copy = 0;
  Check(driver().cuMemAlloc(&copy, known.size()), "allocate memory on the GPU");
  Check(driver().cuMemcpyHtoDAsync(copy, known.data(), known.size(), stream), "send known bytes");

  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver gives addresses as integers.
  const auto* there = reinterpret_cast<const uint8_t*>(copy);
  std::vector<twinrun_tensor> tensors;
  std::vector<twinrun_entry> entries;
  for (const auto& [offset, size, layout] : Samples()) {
    tensors.push_back({&known[offset], size, layout});
    entries.push_back({0, TWINRUN_DIGEST, 0, {there + offset, size, layout}});
  }
  std::vector<Digest> expected(tensors.size());
  DigestTensors(tensors, 1, expected);
  entries.push_back({0, TWINRUN_VERBATIM, 0, {there + 4, 4, nullptr}});
  std::memcpy(expected.emplace_back().data(), &known[4], 4);

  const std::shared_ptr<Device::Transfer> transfer = device.Start(entries, stream);
  const std::vector<Digest>& found = *device.Values(*transfer, /*wait=*/true);
  driver().cuStreamDestroy(stream);
  for (size_t i = 0; i < expected.size(); ++i) {
    if (found[i] == expected[i]) continue;
    throw Error(ENODEV, "its digest of " + std::to_string(entries[i].tensor.size) +
                            " known bytes differs from the CPU's");
  }
}

struct Proof {
  std::unique_ptr<Device> device;
  std::string problem;
};

}  // namespace

Device& ProvenDevice(int index) {
  static std::mutex mutex;
  // The map is never destroyed, since traces are closed as the process exits.
  static auto& proofs = *new std::map<int, Proof>;
  const std::scoped_lock lock(mutex);
  const auto [found, is_new] = proofs.try_emplace(index);
  Proof& proof = found->second;
  if (is_new) {
    try {
      auto device = std::make_unique<Device>(index);
      Prove(*device);
      proof.device = std::move(device);
    } catch (const std::exception& error) {
      proof.problem = error.what();
    }
  }
  if (proof.device == nullptr) throw Error(ENODEV, proof.problem);
  return *proof.device;
}

}  // namespace twinrun::cuda
