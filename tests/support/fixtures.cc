#include "tests/support/fixtures.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace twinrun::testonly {

fs::path NewFolder() {
  std::string path = testing::TempDir() + "/XXXXXX";
  CHECK(mkdtemp(path.data()) != nullptr);
  return fs::canonical(path);
}

TestTrace::TestTrace(const trace::StreamInfo& stream) : path_(NewFolder() / "1.trace") {
  CHECK_EQ(writer_.Open(path_, stream), 0);
}

TestTrace& TestTrace::Step(const std::vector<Value>& values) {
  ++step_;
  Append(trace::RecordKind::kStep, "", values);
  return *this;
}

TestTrace& TestTrace::Save(const std::string& file, const std::vector<Value>& values) {
  Append(trace::RecordKind::kSave, file, values);
  return *this;
}

TestTrace& TestTrace::Close(const std::vector<Value>& values, trace::EndReason reason) {
  Append(trace::RecordKind::kClosing, "", values);
  CHECK_EQ(writer_.Close(reason), 0);
  return *this;
}

void TestTrace::Append(trace::RecordKind kind, const std::string& label,
                       const std::vector<Value>& values) {
  trace::Record record = {
      .kind = kind, .step = std::max<int64_t>(step_, 0), .label = label, .entries = {}};
  for (const Value& value : values) {
    const bool is_loss = value.component == trace::Component::kLoss;
    trace::Entry& entry = record.entries.emplace_back();
    entry.slot = writer_.Define({.component = value.component,
                                 .flags = value.flags | (is_loss ? trace::kSlotScalar : 0),
                                 .name = value.name,
                                 .dtype = "float64",
                                 .shape = value.shape});
    std::memcpy(entry.value.data(), &value.number, sizeof value.number);
  }
  CHECK_EQ(writer_.Append(record), 0);
}

}  // namespace twinrun::testonly
