#include "recorder/abi/reading.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "recorder/cuda/proven_devices.h"
#include "recorder/digest/digest.h"
#include "recorder/digest/strided.h"

namespace twinrun {
namespace {

const Reading* Earlier(const twinrun_entry& entry) {
  return static_cast<const twinrun_reading*>(entry.tensor.data);
}

bool IsSound(const twinrun_entry& entry, bool has_streams) {
  if (entry.device < TWINRUN_HOST || (entry.device != TWINRUN_HOST && !has_streams)) return false;
  const twinrun_tensor& tensor = entry.tensor;
  switch (entry.form) {
    case TWINRUN_DIGEST:
      return IsWellFormed(tensor);
    case TWINRUN_VERBATIM:
      return IsWellFormed(tensor) && tensor.size <= TWINRUN_DIGEST_SIZE && tensor.layout == nullptr;
    case TWINRUN_EARLIER:
      return entry.device == TWINRUN_HOST && tensor.data != nullptr &&
             static_cast<size_t>(tensor.size) < Earlier(entry)->size();
    default:
      return false;
  }
}

}  // namespace

bool Reading::Start(std::span<const twinrun_entry> entries, int threads, void* const* gpu_streams) {
  const auto is_sound = [&](const twinrun_entry& e) { return IsSound(e, gpu_streams != nullptr); };
  if (!std::ranges::all_of(entries, is_sound)) return false;
  // The GPUs start first, so that they work while the host does.
  StartOnGpus(entries, gpu_streams);

  std::vector<twinrun_tensor> tensors;
  tensors.reserve(entries.size());
  for (const twinrun_entry& entry : entries) {
    if (entry.device == TWINRUN_HOST && entry.form == TWINRUN_DIGEST)
      tensors.push_back(entry.tensor);
  }
  std::vector<Digest> digests(tensors.size());
  DigestTensors(tensors, threads, digests);

  values_.resize(entries.size());
  auto digest = digests.begin();
  for (size_t i = 0; i < entries.size(); ++i) {
    const twinrun_entry& entry = entries[i];
    if (entry.device != TWINRUN_HOST) continue;
    if (entry.form == TWINRUN_DIGEST) {
      values_[i] = *digest++;
    } else if (entry.form == TWINRUN_EARLIER) {
      const Reading& earlier = *Earlier(entry);
      values_[i] = earlier.values_[entry.tensor.size];
      if (earlier.awaited_.empty()) continue;
      awaited_.resize(entries.size());
      awaited_[i] = earlier.awaited_[entry.tensor.size];
    } else if (entry.tensor.size > 0) {
      std::memcpy(values_[i].data(), entry.tensor.data, entry.tensor.size);
    }
  }
  return true;
}

void Reading::StartOnGpus(std::span<const twinrun_entry> entries, void* const* gpu_streams) {
  std::map<int, std::vector<size_t>> by_gpu;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (entries[i].device != TWINRUN_HOST) by_gpu[entries[i].device - TWINRUN_GPU(0)].push_back(i);
  }
  for (const auto& [gpu, indexes] : by_gpu) {
    std::vector<twinrun_entry> own;
    own.reserve(indexes.size());
    for (const size_t index : indexes) own.push_back(entries[index]);
    cuda::Device& device = cuda::ProvenDevice(gpu);
    const auto transfer = device.Start(own, static_cast<CUstream>(gpu_streams[gpu]));
    awaited_.resize(entries.size());
    for (size_t i = 0; i < indexes.size(); ++i) awaited_[indexes[i]] = {&device, transfer, i};
  }
}

bool Reading::Get(bool wait, std::span<Digest> values) const {
  std::ranges::copy(values_, values.begin());
  const cuda::Device::Transfer* known = nullptr;
  const std::vector<Digest>* arrived = nullptr;
  for (size_t i = 0; i < awaited_.size(); ++i) {
    const auto& [device, transfer, index_in_transfer] = awaited_[i];
    if (transfer == nullptr) continue;
    if (std::exchange(known, transfer.get()) != transfer.get()) {
      arrived = device->Values(*transfer, wait);
    }
    if (arrived == nullptr) return false;
    values[i] = (*arrived)[index_in_transfer];
  }
  return true;
}

}  // namespace twinrun
