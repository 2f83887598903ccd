#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cerrno>

#include "platform/files.h"
#include "recorder/trace/trace_reader.h"
#include "recorder/trace/trace_writer.h"
#include "tests/support/fixtures.h"

namespace twinrun::trace {
namespace {

using testonly::NewFolder;
using testonly::TestTrace;
using State = Reader::State;

std::string SmallTrace() {
  TestTrace trace({.key = "train.py", .rank = 3});
  trace.Step({{Component::kParameter, "w", 1, kSlotCarried, {2, 3}}});
  trace.Step({{Component::kLoss, "loss", 0.5}, {Component::kInput, "args[0]", 2, 0, {8}}});
  trace.Save("model.pt", {{Component::kOutput, "w", 4}});
  trace.Step({{Component::kInput, "args[0]", 3, 0, {5}}, {Component::kLoss, "loss", 0.25}}).Close();
  return *ReadFile(trace.path());
}

std::string FileWith(std::string_view bytes) {
  static const fs::path kPath = NewFolder() / "copy.trace";
  CHECK_OK(WriteFile(kPath, bytes));
  return kPath;
}

int CountRecords(Reader& reader) {
  int count = 0;
  while (reader.Next() != nullptr) ++count;
  return count;
}

TEST(Trace, GivesBackWhatWasWrittenEvenWhenAShapeChanges) {
  Reader reader(FileWith(SmallTrace()));
  EXPECT_EQ(reader.Stream()->key, "train.py");
  EXPECT_EQ(reader.Stream()->rank, 3);
  EXPECT_EQ(reader.slot(reader.Next()->entries[0]),
            (Slot{Component::kParameter, kSlotCarried, "w", "float64", {2, 3}}));
  const Record* record = reader.Next();
  EXPECT_EQ(ScalarValue(reader.slot(record->entries[0]), record->entries[0]), 0.5);
  EXPECT_THAT(reader.slot(record->entries[1]).shape, testing::ElementsAre(8));
  EXPECT_EQ(reader.Next()->label, "model.pt");
  record = reader.Next();
  EXPECT_EQ(record->step, 2);
  EXPECT_THAT(reader.slot(record->entries[0]).shape, testing::ElementsAre(5));
  EXPECT_EQ(reader.Next()->kind, RecordKind::kClosing);
  EXPECT_EQ(reader.Next(), nullptr);
  EXPECT_EQ(reader.state(), State::kComplete);
}

TEST(Trace, IsCutShortAtEveryLengthButItsOwn) {
  const std::string bytes = SmallTrace();
  for (size_t size = 0; size < bytes.size(); ++size) {
    Reader reader(FileWith(bytes.substr(0, size)));
    CountRecords(reader);
    ASSERT_EQ(reader.state(), State::kCutShort) << size;
  }
}

TEST(Trace, IsDamagedByAnyOneFlippedBit) {
  const std::string bytes = SmallTrace();
  for (size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    std::string flipped = bytes;
    flipped[bit / 8] = static_cast<char>(flipped[bit / 8] ^ (1 << bit % 8));
    Reader reader(FileWith(flipped));
    CountRecords(reader);
    ASSERT_EQ(reader.state(), State::kDamaged) << bit;
  }
}

TEST(Trace, IsDamagedByAMissingFrameOrByBytesAfterItsEnd) {
  TestTrace trace;
  std::vector<size_t> ends(3);
  for (size_t& end : ends) end = fs::file_size(trace.Step({{Component::kLoss, "loss", 1}}).path());
  const std::string bytes = *ReadFile(trace.Close().path());
  for (const std::string& wrong : {bytes.substr(0, ends[0]) + bytes.substr(ends[1]), bytes + "x"}) {
    Reader reader(FileWith(wrong));
    CountRecords(reader);
    EXPECT_EQ(reader.state(), State::kDamaged);
  }
}

TEST(Trace, OfANewerVersionSaysSo) {
  std::string bytes = SmallTrace();
  bytes[kMagic.size()] = 2;
  Reader reader(FileWith(bytes));
  EXPECT_EQ(reader.Stream(), nullptr);
  EXPECT_THAT(reader.damage(), testing::HasSubstr("version 2 needs a newer twinrun"));
}

TEST(Trace, CanBeReadWhileItGrows) {
  TestTrace trace;
  Reader reader(trace.path());
  for (int step = 0; step < 3; ++step) {
    EXPECT_EQ(reader.Next(), nullptr);
    trace.Step({{Component::kLoss, "loss", 1}});
    EXPECT_EQ(reader.Next()->step, step);
  }
}

TEST(Trace, IsReadAcrossItsSeekPoints) {
  TestTrace trace;
  for (int step = 0; step < 10'000; ++step) trace.Step({{Component::kLoss, "loss", 1.0 * step}});
  Reader reader(trace.Close().path());
  int steps = 0;
  for (; const Record* record = reader.Next(); ++steps) {
    if (record->kind != RecordKind::kStep) break;
    ASSERT_EQ(ScalarValue(reader.slot(record->entries[0]), record->entries[0]), steps);
  }
  EXPECT_EQ(steps, 10'000);
  CountRecords(reader);
  EXPECT_EQ(reader.state(), State::kComplete);
}

TEST(Trace, WriterRefusesAnUndefinedSlotAndThenEverything) {
  Writer writer;
  ASSERT_EQ(writer.Open(NewFolder() / "t", {}), 0);
  EXPECT_EQ(writer.Append({.label = "", .entries = {{.slot = 7, .value = {}}}}), EINVAL);
  EXPECT_EQ(writer.Close(EndReason::kFinished), EINVAL);
}

}  // namespace
}  // namespace twinrun::trace
