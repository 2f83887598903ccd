// The recorder's C ABI with tensors on a stand-in GPU, whose streams run late.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cerrno>
#include <numeric>

#include "recorder/abi/record_queue.h"
#include "recorder/trace/trace_reader.h"
#include "recorder/twinrun_recorder.h"
#include "tests/support/fixtures.h"
#include "tests/support/nvidia/stand_in_cuda.h"

namespace twinrun {
namespace {

using testing::ElementsAre;
using Tensor = std::vector<int32_t>;

twinrun_entry On(int gpu, const Tensor& tensor, int32_t slot = 0, int16_t form = TWINRUN_DIGEST) {
  return {slot,
          form,
          static_cast<int16_t>(TWINRUN_GPU(gpu)),
          {tensor.data(), std::ssize(tensor) * 4, nullptr}};
}

Digest DigestOf(const Tensor& tensor) {
  Digest digest;
  const twinrun_tensor host = On(0, tensor).tensor;
  EXPECT_EQ(twinrun_digest(&host, 1, 1, digest.data()), 0);
  return digest;
}

void AddOne(void* tensor) {
  for (int32_t& value : *static_cast<Tensor*>(tensor)) ++value;
}

class GpuTest : public testing::Test {
 protected:
  void SetUp() override {
    for (const int gpu : {0, 1}) {
      ASSERT_EQ(twinrun_gpu_check(gpu), 0) << twinrun_gpu_error();
      stand_in_place_stream(streams_[gpu], gpu);
    }
    ASSERT_EQ(twinrun_stream_open(path_.c_str(), "train", 0, 0, &trace_), 0);
    before_ = *stand_in_counts();
  }

  int32_t Define(const std::string& name, int64_t length = 1) {
    int32_t slot = -1;
    EXPECT_EQ(twinrun_stream_define(trace_, 5, 0, name.c_str(), "int32", &length, 1, &slot), 0);
    return slot;
  }

  int Record(const std::vector<twinrun_entry>& entries) {
    return twinrun_stream_record(trace_, 1, step_++, "", 0, entries.data(), entries.size(), 1,
                                 streams_);
  }

  // Of each record that is in the file.
  std::vector<std::vector<Digest>> Written() {
    std::vector<std::vector<Digest>> records;
    for (trace::Reader reader(path_); const trace::Record* record = reader.Next();) {
      records.emplace_back();
      for (const trace::Entry& entry : record->entries) records.back().push_back(entry.value);
    }
    return records;
  }

  int64_t Since(int64_t StandInCounts::* count) const {
    return stand_in_counts()->*count - before_.*count;
  }

  static inline char handles_[3];
  void* streams_[2] = {&handles_[0], &handles_[1]};
  std::string path_ = testonly::NewFolder() / "a.trace";
  twinrun_stream* trace_ = nullptr;
  int64_t step_ = 0;
  StandInCounts before_ = {};
};

TEST_F(GpuTest, AStepTakesTwoLaunchesAndNoWaitAndOnlyItsDigestsReachTheHost) {
  std::vector<Tensor> tensors;
  std::vector<twinrun_entry> entries;
  std::vector<Digest> expected;
  for (int i = 0; i < 300; ++i) {
    Tensor& tensor = tensors.emplace_back(i * 97);
    std::iota(tensor.begin(), tensor.end(), i);
    entries.push_back(On(0, tensor, Define(std::to_string(i))));
    expected.push_back(DigestOf(tensor));
  }
  ASSERT_EQ(Record(entries), 0);
  EXPECT_EQ(Since(&StandInCounts::launches), 2);
  EXPECT_EQ(Since(&StandInCounts::waits), 0);
  EXPECT_EQ(Since(&StandInCounts::bytes_to_host), 300 * 16);
  EXPECT_THAT(Written(), testing::IsEmpty());
  ASSERT_EQ(twinrun_stream_close(trace_, 1), 0);
  EXPECT_THAT(Written(), ElementsAre(expected));
}

TEST_F(GpuTest, ATensorIsReadInTheOrderOfItsStreamSoItsMemoryCanBeUsedAgain) {
  Tensor weights(50'000);
  Tensor loss = {0};
  const std::vector entries = {On(0, weights, Define("weights")),
                               On(0, loss, Define("loss"), TWINRUN_VERBATIM)};
  for (int step = 0; step < 2; ++step) {
    for (Tensor* tensor : {&weights, &loss}) stand_in_enqueue(streams_[0], AddOne, tensor);
    ASSERT_EQ(Record(entries), 0);
  }
  stand_in_enqueue(streams_[0], AddOne, &weights);
  ASSERT_EQ(weights[0], 0) << "something waited";
  stand_in_run(streams_[0]);
  ASSERT_EQ(twinrun_stream_close(trace_, 1), 0);
  EXPECT_THAT(Written(), ElementsAre(ElementsAre(DigestOf(Tensor(50'000, 1)), Digest{1}),
                                     ElementsAre(DigestOf(Tensor(50'000, 2)), Digest{2})));
}

TEST_F(GpuTest, ARecordWaitsForEachDeviceAndForAnInputReadOnASideStream) {
  Tensor input(10, 1);
  const Tensor first(10, 2);
  const Tensor second(10, 3);
  const Tensor host(10, 4);
  void* side = &handles_[2];
  const twinrun_entry early = On(0, input);
  twinrun_reading* reading = nullptr;
  ASSERT_EQ(twinrun_read(&early, 1, 1, &side, &reading), 0);
  stand_in_enqueue(side, AddOne, &input);
  ASSERT_EQ(Record({On(1, second, Define("b")),
                    {Define("input"), TWINRUN_EARLIER, TWINRUN_HOST, {reading, 0, nullptr}},
                    On(-1, host, Define("c")),
                    On(0, first, Define("a"))}),
            0);
  twinrun_reading_free(reading);
  for (void* stream : {streams_[0], streams_[1], side}) {
    EXPECT_THAT(Written(), testing::IsEmpty());
    stand_in_run(stream);
    ASSERT_EQ(Record({}), 0);
  }
  EXPECT_THAT(Written().at(0), ElementsAre(DigestOf(second), DigestOf(Tensor(10, 1)),
                                           DigestOf(host), DigestOf(first)));
  EXPECT_EQ(Since(&StandInCounts::waits), 0);
  EXPECT_EQ(twinrun_stream_close(trace_, 1), 0);
}

TEST_F(GpuTest, ARecordThatIsHeldBackKeepsTheShapesThatItWasMadeWith) {
  const Tensor batch(8);
  for (const int64_t length : {8, 3, 3, 8})
    ASSERT_EQ(Record({On(0, batch, Define("batch", length))}), 0);
  ASSERT_EQ(twinrun_stream_close(trace_, 1), 0);
  std::vector<int64_t> lengths;
  for (trace::Reader reader(path_); const trace::Record* record = reader.Next();) {
    lengths.push_back(reader.slot(record->entries[0]).shape[0]);
  }
  EXPECT_THAT(lengths, ElementsAre(8, 3, 3, 8));
}

TEST_F(GpuTest, MemoryStaysBoundedWhetherTheDeviceKeepsUpOrNot) {
  const Tensor tensor(10);
  const std::vector entries = {On(0, tensor, Define("a"))};
  for (int step = 0; step < 100; ++step) {
    ASSERT_EQ(Record(entries), 0);
    stand_in_run(streams_[0]);
  }
  EXPECT_LE(Since(&StandInCounts::allocations), 2);
  for (size_t step = 0; step < 3 * kMaxQueuedRecords; ++step) ASSERT_EQ(Record(entries), 0);
  EXPECT_LE(Since(&StandInCounts::allocations), 2 * (cuda::kMaxTransfers + 1));
  EXPECT_GE(Written().size(), 2 * kMaxQueuedRecords);
  EXPECT_EQ(twinrun_stream_close(trace_, 1), 0);
}

TEST_F(GpuTest, ACapturingStreamIsRefusedAndOtherStreamsLeaveItsCaptureAlone) {
  const Tensor tensor(10);
  const int32_t slot = Define("a");
  stand_in_set_capturing(streams_[0], true);
  EXPECT_EQ(Record({On(0, tensor, slot)}), EBUSY);
  EXPECT_STREQ(twinrun_gpu_error(), "the stream is capturing a CUDA graph");
  EXPECT_EQ(Since(&StandInCounts::launches), 0);
  EXPECT_EQ(Record({On(1, tensor, slot)}), 0);
  EXPECT_EQ(twinrun_stream_close(trace_, 1), 0);
  stand_in_set_capturing(streams_[0], false);
}

TEST_F(GpuTest, ADeviceThatFailsLeavesTheTraceCutShort) {
  const Tensor tensor(10);
  ASSERT_EQ(Record({On(0, tensor, Define("a"))}), 0);
  stand_in_crash(true);
  EXPECT_EQ(twinrun_stream_close(trace_, 1), EIO);
  stand_in_crash(false);
  EXPECT_THAT(twinrun_gpu_error(), testing::HasSubstr("CUDA_ERROR_ILLEGAL_ADDRESS"));
  trace::Reader reader(path_);
  EXPECT_EQ(reader.Next(), nullptr);
  EXPECT_EQ(reader.state(), trace::Reader::State::kCutShort);
}

TEST_F(GpuTest, MalformedEntriesAndMissingDevicesAreRefused) {
  const Tensor tensor(10);
  EXPECT_EQ(Record({On(0, tensor, Define("a"), TWINRUN_VERBATIM)}), EINVAL);
  EXPECT_EQ(Record({On(0, tensor, Define("a"), 7)}), EINVAL);
  const twinrun_entry entry = On(0, tensor);
  twinrun_reading* reading = nullptr;
  EXPECT_EQ(twinrun_read(&entry, 1, 1, nullptr, &reading), EINVAL);
  EXPECT_EQ(twinrun_gpu_check(2), ENODEV);
  EXPECT_EQ(twinrun_stream_close(trace_, 1), 0);
}

}  // namespace
}  // namespace twinrun
