// Turns tensors and numbers into what a trace stores.

#ifndef RECORDER_LIBTORCH_ENTRIES_H_
#define RECORDER_LIBTORCH_ENTRIES_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "recorder/libtorch/session.h"
#include "recorder/trace/trace_format.h"

namespace twinrun::libtorch {

using trace::Component;

// An entry holds a live tensor, or bytes, or the value at `index` of an earlier reading.
struct Entry {
  trace::Slot slot;
  at::Tensor tensor = {};
  std::string bytes = {};
  std::shared_ptr<twinrun_reading> reading = {};
  int64_t index = 0;
};

using Entries = std::vector<Entry>;

// An undefined tensor adds nothing, and a sparse one several parts. With the flag kSlotScalar, a
// tensor of one element is stored as it is.
void AddTensor(Entries& entries, Component component, uint32_t flags, const std::string& name,
               const at::Tensor& tensor);
void AddNumber(Entries& entries, Component component, uint32_t flags, const std::string& name,
               double number);
void AddBytes(Entries& entries, Component component, uint32_t flags, const std::string& name,
              std::string bytes);

// Converts entries to the form of the C ABI. The entries must outlive the batch.
class Batch {
 public:
  explicit Batch(const Entries& entries);

  std::vector<twinrun_entry> entries;
  std::vector<void*> gpu_streams;

 private:
  std::vector<std::vector<int64_t>> layouts_;
  std::vector<at::Tensor> host_copies_;
};

// Reads the entries without waiting for a GPU, so that the program may then change their tensors.
void Freeze(Entries& entries);

// Reads the entries and waits for their values.
std::vector<Digest> ValuesOf(const Entries& entries);

}  // namespace twinrun::libtorch

#endif  // RECORDER_LIBTORCH_ENTRIES_H_
