#include "worker/workspace/run_folder.h"

#include <gtest/gtest.h>

#include "platform/crypto/sha256.h"
#include "tests/support/fixtures.h"
#include "worker/inputs/data_digest.h"

namespace twinrun {
namespace {

using testonly::NewFolder;
using testonly::Parse;

absl::StatusOr<RunFolder> Make(const std::string& entries, const std::string& job = "") {
  const auto fetch =
      [](const std::vector<std::string>&) -> absl::StatusOr<std::vector<std::string>> {
    return std::vector<std::string>{"text"};
  };
  return MakeRunFolder(Protection::kGuard, NewFolder(), Parse<v1::Job>(job),
                       Parse<v1::Snapshot>(entries), fetch);
}

TEST(RunFolder, NothingIsWrittenOutsideIt) {
  const fs::path outside = NewFolder();
  for (const std::string& entries : std::vector<std::string>{
           "entries { path: '../x' kind: KIND_FILE }",
           "entries { path: '" + (outside / "x").string() + "' kind: KIND_FILE }",
           "entries { path: '..' kind: KIND_FOLDER } entries { path: '../x' kind: KIND_FILE }",
           "entries { path: 'a' kind: KIND_LINK link_target: '" + outside.string() +
               "' } entries { path: 'a/x' kind: KIND_FILE }",
           "entries { path: 'a' kind: KIND_LINK link_target: '" + (outside / "x").string() +
               "' } entries { path: 'a' kind: KIND_FILE }"}) {
    EXPECT_FALSE(Make(entries).ok()) << entries;
  }
  EXPECT_FALSE(Make("", "source { subfolder: '..' }").ok());
  EXPECT_TRUE(fs::is_empty(outside));
}

TEST(RunFolder, AChunkWithOtherContentsIsRefused) {
  const auto file = [](const std::string& text) {
    return "entries { path: 'f' kind: KIND_FILE chunks: '" + Sha256Hex(text) + "' }";
  };
  EXPECT_EQ(*ReadFile(Make(file("text"))->root / "f"), "text");
  EXPECT_TRUE(absl::IsDataLoss(Make(file("other")).status()));
}

TEST(RunFolder, DataAboveTheRootIsLinkedAtTheSameRelativePlace) {
  const fs::path base = NewFolder();
  fs::create_directories(base / "a/b");
  ASSERT_TRUE(WriteFile(base / "rows", "1,2").ok());
  const auto run =
      Make("", "spec { data: '../../rows' } source { origin: '" + (base / "a/b").string() + "' }");
  EXPECT_EQ(*ReadFile(run->folder / "../../rows"), "1,2");
  EXPECT_TRUE(IsWithin(run->folder / "../../rows", run->top));
}

TEST(DataDigest, FollowsContentsAndNames) {
  const fs::path data = NewFolder();
  const fs::path cache = NewFolder();
  const auto digest = [&](const fs::path& path) {
    return *DataSha256(path, cache, [] { return true; });
  };
  ASSERT_TRUE(WriteFile(data / "a", "one").ok());
  fs::create_directory_symlink(data, data / "loop");
  const std::string first = digest(data);
  EXPECT_EQ(digest(data / "a"), Sha256Hex("one"));
  EXPECT_EQ(digest(data), first);
  ASSERT_TRUE(WriteFile(data / "a", "two").ok());
  const std::string second = digest(data);
  EXPECT_NE(second, first);
  fs::rename(data / "a", data / "b");
  EXPECT_NE(digest(data), second);
}

TEST(DigestReads, GroupsManyFilesAndSaysWhichItDidNotRead) {
  const fs::path data = NewFolder();
  const fs::path cache = NewFolder();
  std::set<std::string> paths;
  for (const char* name : {"labels", "images/1", "images/2", "images/3"}) {
    ASSERT_TRUE(MakeFolders((data / name).parent_path()).ok());
    ASSERT_TRUE(WriteFile(data / name, "four").ok());
    paths.insert(data / name);
  }
  const auto digests = [&](const ReadLimits& limits) {
    return *DigestReads(paths, cache, "job", [] { return true; }, limits);
  };
  EXPECT_EQ(digests({}).size(), 4);
  const auto grouped = digests({.named_files = 2});
  EXPECT_EQ(grouped.size(), 2);
  EXPECT_EQ(grouped.at(data / "labels").sha256, Sha256Hex("four"));
  EXPECT_EQ(grouped.at(data / "images/*").unread, 0);
  EXPECT_EQ(digests({.named_files = 2, .bytes = 9}).at(data / "images/*").unread, 1);
  EXPECT_EQ(digests({.named_files = 2, .files = 1}).at(data / "images/*").unread, 2);
}

}  // namespace
}  // namespace twinrun
