#include "server/storage/database.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/fixtures.h"

namespace twinrun {
namespace {

using testing::HasSubstr;

constexpr const char* kMigrations[] = {"CREATE TABLE t (a INTEGER) STRICT",
                                       "ALTER TABLE t ADD COLUMN b INTEGER DEFAULT 7", "not SQL"};

class DatabaseTest : public testing::Test {
 protected:
  absl::StatusOr<std::unique_ptr<Database>> Open(size_t version) {
    return Database::Open(path_, std::span(kMigrations).first(version));
  }
  fs::path path_ = testonly::NewFolder() / "db";
};

TEST_F(DatabaseTest, AnOlderFileIsMigratedWithItsRows) {
  ASSERT_TRUE((*Open(1))->Execute("INSERT INTO t VALUES (?)", {int64_t{5}}).ok());
  EXPECT_EQ(*(*Open(2))->Number("SELECT a + b FROM t"), 12);
}

TEST_F(DatabaseTest, AFailedMigrationChangesNothing) {
  ASSERT_TRUE(Open(1).ok());
  EXPECT_FALSE(Open(3).ok());
  EXPECT_EQ(*(*Open(1))->Number("SELECT count(*) FROM pragma_table_info('t')"), 1);
}

TEST_F(DatabaseTest, ANewerFileIsRefused) {
  ASSERT_TRUE(Open(2).ok());
  EXPECT_THAT(Open(1).status().message(), HasSubstr("Upgrade twinrun"));
}

TEST_F(DatabaseTest, AForeignFileIsRefusedUntouched) {
  ASSERT_TRUE((*Open(1))->Execute("PRAGMA application_id = 5").ok());
  const std::string before = *ReadFile(path_);
  EXPECT_THAT(Open(2).status().message(), HasSubstr("another program"));
  EXPECT_EQ(*ReadFile(path_), before);
}

TEST_F(DatabaseTest, AFailedWriteIsRolledBack) {
  const auto database = *Open(1);
  const auto work = [&] {
    CHECK_OK(database->Execute("INSERT INTO t VALUES (1)"));
    return absl::AbortedError("no");
  };
  EXPECT_TRUE(absl::IsAborted(database->Write(work)));
  EXPECT_EQ(*database->Number("SELECT count(*) FROM t"), 0);
}

}  // namespace
}  // namespace twinrun
