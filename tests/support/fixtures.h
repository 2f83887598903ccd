// What many tests need: a folder, messages written as text, and traces written by hand.

#ifndef TESTS_SUPPORT_FIXTURES_H_
#define TESTS_SUPPORT_FIXTURES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/log/check.h"
#include "google/protobuf/text_format.h"
#include "platform/files.h"
#include "recorder/trace/trace_writer.h"

namespace twinrun::testonly {

// A new empty folder, which Bazel removes.
fs::path NewFolder();

template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  CHECK(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

// One entry of a record. The number stands for the tensor's contents.
struct Value {
  trace::Component component;
  std::string name;
  double number = 0;
  uint32_t flags = 0;
  std::vector<int64_t> shape = {};
};

class TestTrace {
 public:
  explicit TestTrace(const trace::StreamInfo& stream = {.key = "train.py"});

  // The first is step 0.
  TestTrace& Step(const std::vector<Value>& values);
  TestTrace& Save(const std::string& file, const std::vector<Value>& values);
  // Writes the closing record and the end.
  TestTrace& Close(const std::vector<Value>& values = {},
                   trace::EndReason reason = trace::EndReason::kFinished);

  const std::string& path() const { return path_; }

 private:
  void Append(trace::RecordKind kind, const std::string& label, const std::vector<Value>& values);

  std::string path_;
  trace::Writer writer_;
  int64_t step_ = -1;
};

}  // namespace twinrun::testonly

#endif  // TESTS_SUPPORT_FIXTURES_H_
