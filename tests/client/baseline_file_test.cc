#include "client/spec/baseline_file.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_replace.h"
#include "audit/kinds/baseline/entries.h"
#include "google/protobuf/util/message_differencer.h"
#include "tests/support/fixtures.h"

namespace twinrun {
namespace {

using testing::HasSubstr;
using testonly::Parse;

v1::BaselineEntry Entry(const std::string& stack, const std::string& digest) {
  auto entry = Parse<v1::BaselineEntry>(R"(
      command: "python 'é: #\"\\\n.py'"
      fingerprint { hyperparameters { key: "null" value: "" }
                    hyperparameters { key: "a: b" value: "1e3" }
                    software { gpus { name: "L4" } } }
      streams { key: "~" steps: 1 marks { digest: "00" } marks { step: 1 parts { key: "loss" value: "1e10" } } }
      outputs { name: "*a" digest: "true" })");
  entry.mutable_fingerprint()->set_stack_id(stack);
  entry.mutable_streams(0)->set_end(digest);
  return entry;
}

class BaselineFileTest : public testing::Test {
 protected:
  std::string Save(const v1::BaselineEntry& entry) {
    CHECK_OK(SaveBaselineEntry(path_, spec_, entry));
    return *ReadFile(path_);
  }

  absl::StatusOr<v1::Baseline> Read(const std::string& text) {
    CHECK_OK(WriteFile(path_, text));
    return ReadBaselineFile(path_);
  }

  fs::path path_ = testonly::NewFolder() / "baseline.yaml";
  v1::JobSpec spec_ =
      Parse<v1::JobSpec>("steps: 9 as_is: true level: LEVEL_FULL ignore_output: '*.x'");
};

TEST_F(BaselineFileTest, KeepsAnEntryForEachStackWhole) {
  Save(Entry("bb", "1"));
  const std::string both = Save(Entry("aa", "2"));
  Save(Entry("bb", "3"));
  v1::Baseline read = *ReadBaselineFile(path_);
  ASSERT_EQ(read.stacks_size(), 2);
  read.mutable_stacks(1)->clear_checksum();
  EXPECT_TRUE(google::protobuf::util::MessageDifferencer::Equals(read.stacks(1), Entry("bb", "3")));
  EXPECT_EQ(Save(Entry("bb", "1")), both);
  EXPECT_TRUE(Read("\xef\xbb\xbf" + absl::StrReplaceAll(both, {{"\n", "\r\n"}})).ok());
}

TEST_F(BaselineFileTest, NoFileThatIsCutShortOrEditedIsRead) {
  const std::string text = Save(Entry("aa", "12"));
  // The last two bytes are a quote and a line end.
  for (size_t size = 0; size < text.size() - 2; ++size)
    EXPECT_FALSE(Read(text.substr(0, size)).ok()) << size;
  for (const auto& [from, to, message] :
       {std::tuple("\"12\"", "\"13\"", "does not match its checksum"),
        std::tuple("steps: 9", "steps: 8", "does not match its checksum"),
        std::tuple("steps: 9", "stops: 9", "baseline.yaml:4: stops: no such key"),
        std::tuple("version: 1", "version: 2\nnew: key", "Upgrade twinrun"),
        std::tuple("stacks:", "<<<<<<< HEAD\nstacks:", "Resolve the merge conflict")}) {
    EXPECT_THAT(Read(absl::StrReplaceAll(text, {{from, to}})).status().message(),
                HasSubstr(message));
  }
}

TEST_F(BaselineFileTest, AnotherKindOfFileIsNotOverwritten) {
  CHECK_OK(WriteFile(path_, "import torch\n"));
  EXPECT_THAT(SaveBaselineEntry(path_, spec_, Entry("aa", "1")).status().message(),
              HasSubstr("this is no baseline"));
  EXPECT_EQ(*ReadFile(path_), "import torch\n");
}

TEST_F(BaselineFileTest, AJobTakesTheConditionsThatItLeavesOpen) {
  auto spec = Parse<v1::JobSpec>("steps: 9");
  ASSERT_TRUE(AdoptConditions(ConditionsOf(spec_), spec).ok());
  EXPECT_EQ(spec.SerializeAsString(), spec_.SerializeAsString());
  spec.set_steps(10);
  EXPECT_THAT(AdoptConditions(ConditionsOf(spec_), spec).message(),
              HasSubstr("with another --steps"));
}

}  // namespace
}  // namespace twinrun
