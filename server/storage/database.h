// A connection to an SQLite file whose schema has a version.

#ifndef SERVER_STORAGE_DATABASE_H_
#define SERVER_STORAGE_DATABASE_H_

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "platform/files.h"

struct sqlite3;
struct sqlite3_stmt;

namespace twinrun {

// When a commit must be on disk. Use kLater only for writes that may be lost: a power cut can undo
// them until the next commit with kNow.
enum class Sync { kNow, kLater };

// Not thread-safe. Other processes may use the same file at the same time.
class Database {
 public:
  struct Blob {
    std::string_view bytes;
  };
  using Value = std::variant<int64_t, std::string_view, Blob>;

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    int64_t Number(int column) const;
    // Text or a blob, valid until the next row.
    std::string_view Bytes(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  // Opens or creates the file. `migrations[i]` takes the schema from version i to i + 1, and those
  // that are due are applied in one transaction. A foreign or newer file is refused untouched.
  static absl::StatusOr<std::unique_ptr<Database>> Open(const fs::path& path,
                                                        std::span<const char* const> migrations);
  Database(const Database&) = delete;
  ~Database();

  // Runs one statement, and calls `visit` for each row.
  absl::Status Query(std::string_view sql, std::initializer_list<Value> values,
                     absl::FunctionRef<absl::Status(const Row&)> visit);
  absl::Status Execute(std::string_view sql, std::initializer_list<Value> values = {});
  // The first column of the last row, or 0 if there is none.
  absl::StatusOr<int64_t> Number(std::string_view sql, std::initializer_list<Value> values = {});

  // Commits if `work` succeeds, and otherwise rolls back.
  absl::Status Write(absl::FunctionRef<absl::Status()> work, Sync sync = Sync::kNow);
  // All that `work` reads is from one moment.
  absl::Status Read(absl::FunctionRef<absl::Status()> work);

  // Moves the write-ahead log into the file and truncates it. It does nothing while another process
  // reads, as a backup does.
  absl::Status EmptyJournal();

 private:
  explicit Database(fs::path path) : path_(std::move(path)) {}

  absl::Status Error() const;
  absl::Status Transact(std::string_view begin, absl::FunctionRef<absl::Status()> work);
  absl::StatusOr<size_t> SchemaVersion(size_t newest);
  absl::Status Configure();
  absl::Status SetPragma(std::string_view name, int value);
  absl::Status Migrate(std::span<const char* const> migrations);

  fs::path path_;
  sqlite3* connection_ = nullptr;
  bool has_write_ahead_log_ = false;
  Sync sync_ = Sync::kNow;
  absl::flat_hash_map<std::string, sqlite3_stmt*> statements_;
};

}  // namespace twinrun

#endif  // SERVER_STORAGE_DATABASE_H_
