#include "recorder/libtorch/entries.h"

#include <ATen/Parallel.h>

#include "recorder/libtorch/gpus.h"
#include "recorder/libtorch/session.h"

namespace twinrun::libtorch {
namespace {

bool IsReadInPlace(const at::Tensor& tensor) {
  if (tensor.is_cpu() || (tensor.is_cuda() && recorder().gpu_check(tensor.get_device()) == 0)) {
    return true;
  }
  Observe("HOST_COPY", tensor.device().str(),
          tensor.is_cuda() ? recorder().gpu_error() : "twinrun has no kernel for it");
  return false;
}

std::shared_ptr<twinrun_reading> Read(const Entries& entries) {
  const Batch batch(entries);
  twinrun_reading* reading = nullptr;
  Check(recorder().read(batch.entries.data(), entries.size(), at::get_num_threads(),
                        batch.gpu_streams.data(), &reading));
  return {reading, recorder().reading_free};
}

}  // namespace

void AddTensor(Entries& entries, Component component, uint32_t flags, const std::string& name,
               const at::Tensor& tensor) {
  if (!tensor.defined()) return;
  const auto add = [&](const char* suffix, const at::Tensor& part) {
    AddTensor(entries, component, flags & ~trace::kSlotScalar, name + suffix, part);
  };
  if (tensor.is_sparse()) {
    // The tensor is not coalesced, since that would add values up and could hide a difference.
    add(".indices", tensor.detach()._indices());
    add(".values", tensor.detach()._values());
  } else if (tensor.is_nested() || tensor.is_meta() || tensor._is_zerotensor()) {
    Observe("SKIPPED", name, "it has no data that twinrun can read");
  } else if (tensor.is_quantized()) {
    add(".int_repr", tensor.int_repr());
    add(".dequantized", tensor.dequantize());
  } else if (tensor.layout() != at::kStrided) {
    add("", tensor.detach().to_dense());
  } else if (tensor.is_conj() || tensor.is_neg()) {
    AddTensor(entries, component, flags, name, tensor.detach().resolve_conj().resolve_neg());
  } else {
    if (tensor.numel() != 1) flags &= ~trace::kSlotScalar;
    const std::string dtype(c10::getDtypeNames(tensor.scalar_type()).first);
    entries.push_back({{component, flags, name, dtype, tensor.sizes().vec()}, tensor});
    if ((flags & trace::kSlotScalar) != 0) entries.back().slot.shape.clear();
  }
}

void AddNumber(Entries& entries, Component component, uint32_t flags, const std::string& name,
               double number) {
  AddBytes(entries, component, flags | trace::kSlotScalar, name,
           {reinterpret_cast<const char*>(&number), sizeof number});
  entries.back().slot.dtype = "float64";
}

void AddBytes(Entries& entries, Component component, uint32_t flags, const std::string& name,
              std::string bytes) {
  entries.push_back({{component, flags, name, "bytes", {}}, {}, std::move(bytes)});
}

Batch::Batch(const Entries& given) {
  for (const Entry& entry : given) {
    twinrun_entry& made = entries.emplace_back();
    made.form = (entry.slot.flags & trace::kSlotScalar) != 0 ? TWINRUN_VERBATIM : TWINRUN_DIGEST;
    if (entry.reading != nullptr) {
      made.form = TWINRUN_EARLIER;
      made.tensor = {entry.reading.get(), entry.index, nullptr};
      continue;
    }
    if (!entry.tensor.defined()) {
      made.tensor = {entry.bytes.data(), static_cast<int64_t>(entry.bytes.size()), nullptr};
      continue;
    }
    const at::Tensor& tensor = IsReadInPlace(entry.tensor)
                                   ? entry.tensor
                                   : host_copies_.emplace_back(entry.tensor.detach().cpu());
    made.tensor = {tensor.const_data_ptr(), static_cast<int64_t>(tensor.nbytes()), nullptr};
    if (!tensor.is_contiguous()) {
      std::vector<int64_t>& layout = layouts_.emplace_back();
      layout = {tensor.element_size(), tensor.dim()};
      layout.insert(layout.end(), tensor.sizes().begin(), tensor.sizes().end());
      layout.insert(layout.end(), tensor.strides().begin(), tensor.strides().end());
      made.tensor.layout = layout.data();
    }
    if (!tensor.is_cuda()) continue;
    const size_t index = static_cast<uint8_t>(tensor.get_device());
    made.device = static_cast<int16_t>(TWINRUN_GPU(index));
    if (gpu_streams.size() <= index) gpu_streams.resize(index + 1);
    gpu_streams[index] = CurrentStream(static_cast<int>(index));
  }
}

void Freeze(Entries& entries) {
  const std::shared_ptr<twinrun_reading> reading = Read(entries);
  int64_t index = 0;
  for (Entry& entry : entries) entry = {std::move(entry.slot), {}, {}, reading, index++};
}

std::vector<Digest> ValuesOf(const Entries& entries) {
  std::vector<Digest> values(entries.size());
  Check(recorder().reading_wait(Read(entries).get(), reinterpret_cast<uint8_t*>(values.data())));
  return values;
}

}  // namespace twinrun::libtorch
