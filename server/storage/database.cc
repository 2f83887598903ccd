#include "server/storage/database.h"

#include <sqlite3.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

namespace twinrun {
namespace {

// "twnr".
constexpr int64_t kApplicationId = 0x74776e72;
constexpr absl::Duration kBusyTimeout = absl::Seconds(60);
constexpr int kSynchronousNormal = 1;
constexpr int kSynchronousFull = 2;

// Write-ahead logging needs memory that all users of the file share.
bool OnNetworkFileSystem(const fs::path& folder) {
  // NFS, SMB, CIFS, SMB2, Lustre, GPFS, Ceph, BeeGFS, AFS, 9P and FUSE.
  static constexpr uint32_t kTypes[] = {0x6969,     0x517b,     0xff534d42, 0xfe534d42,
                                        0x0bd00bd0, 0x47504653, 0x00c36400, 0x19830326,
                                        0x5346414f, 0x01021997, 0x65735546};
  struct statfs system = {};
  return statfs(folder.c_str(), &system) == 0 &&
         std::ranges::count(kTypes, static_cast<uint32_t>(system.f_type)) > 0;
}

int Bind(sqlite3_stmt* statement, int index, const Database::Value& value) {
  // SQLite binds a null pointer as NULL, and an empty view may have a null pointer.
  const auto data = [](std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); };
  if (const auto* text = std::get_if<std::string_view>(&value)) {
    return sqlite3_bind_text64(statement, index, data(*text), text->size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  if (const auto* blob = std::get_if<Database::Blob>(&value)) {
    return sqlite3_bind_blob64(statement, index, data(blob->bytes), blob->bytes.size(),
                               SQLITE_STATIC);
  }
  return sqlite3_bind_int64(statement, index, std::get<int64_t>(value));
}

}  // namespace

int64_t Database::Row::Number(int column) const { return sqlite3_column_int64(statement_, column); }

std::string_view Database::Row::Bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const fs::path& path,
                                                         std::span<const char* const> migrations) {
  // The file is created here so that only its owner can read it. mknod is used because opening and
  // closing the file would drop this process's locks on it.
  mknod(path.c_str(), S_IFREG | 0600, 0);
  std::unique_ptr<Database> database(new Database(path));
  if (sqlite3_open_v2(path.c_str(), &database->connection_,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, nullptr) != SQLITE_OK) {
    return database->Error();
  }
  sqlite3_busy_timeout(database->connection_,
                       static_cast<int>(absl::ToInt64Milliseconds(kBusyTimeout)));
  size_t version = 0;
  ABSL_RETURN_IF_ERROR(database->Read([&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(version, database->SchemaVersion(migrations.size()));
    return absl::OkStatus();
  }));
  // This lets the file shrink. It has an effect only on a file that is still empty.
  if (version == 0) database->Execute("PRAGMA auto_vacuum = INCREMENTAL").IgnoreError();
  ABSL_RETURN_IF_ERROR(database->Configure());
  if (version < migrations.size()) ABSL_RETURN_IF_ERROR(database->Migrate(migrations));
  return database;
}

Database::~Database() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(connection_);
}

absl::StatusOr<size_t> Database::SchemaVersion(size_t newest) {
  ABSL_ASSIGN_OR_RETURN(const int64_t application, Number("PRAGMA application_id"));
  ABSL_ASSIGN_OR_RETURN(const int64_t version, Number("PRAGMA user_version"));
  ABSL_ASSIGN_OR_RETURN(const int64_t tables, Number("SELECT count(*) FROM sqlite_schema"));
  if (application != kApplicationId && (application != 0 || version != 0 || tables > 0)) {
    return absl::FailedPreconditionError(absl::StrCat(
        path_.string(),
        " belongs to another program. Set TWINRUN_HOME to a folder of twinrun's own."));
  }
  if (static_cast<size_t>(version) > newest) {
    return absl::FailedPreconditionError(absl::StrCat(
        path_.string(), " has schema version ", version, ", and this twinrun reads up to ", newest,
        ". Upgrade twinrun, or set TWINRUN_HOME to another folder."));
  }
  return version;
}

absl::Status Database::Configure() {
  const bool network = OnNetworkFileSystem(path_.parent_path());
  // Changing the mode ignores the busy timeout, hence the loop. If SQLite declines the change, the
  // file keeps its rollback journal, which is slower but as safe.
  const absl::Time deadline = absl::Now() + kBusyTimeout;
  absl::Status status;
  while (absl::IsUnavailable(status = Execute(network ? "PRAGMA journal_mode = DELETE"
                                                      : "PRAGMA journal_mode = WAL")) &&
         absl::Now() < deadline) {
    absl::SleepFor(absl::Milliseconds(5));
  }
  ABSL_RETURN_IF_ERROR(status);
  ABSL_RETURN_IF_ERROR(Query("PRAGMA journal_mode", {}, [&](const Row& row) {
    has_write_ahead_log_ = row.Bytes(0) == "wal";
    return absl::OkStatus();
  }));
  ABSL_RETURN_IF_ERROR(SetPragma("synchronous", kSynchronousFull));
  // Otherwise what is deleted would stay in the free parts of the file.
  ABSL_RETURN_IF_ERROR(SetPragma("secure_delete", 1));
  return SetPragma("foreign_keys", 1);
}

// SQLite ignores a pragma that it does not know, so each is read back.
absl::Status Database::SetPragma(std::string_view name, int value) {
  ABSL_RETURN_IF_ERROR(Execute(absl::StrCat("PRAGMA ", name, " = ", value)));
  ABSL_ASSIGN_OR_RETURN(const int64_t set, Number(absl::StrCat("PRAGMA ", name)));
  if (set != value) return absl::InternalError(absl::StrCat("SQLite ignored the pragma ", name));
  return absl::OkStatus();
}

absl::Status Database::EmptyJournal() {
  sqlite3_busy_timeout(connection_, 0);
  absl::Status status = Execute("PRAGMA wal_checkpoint(TRUNCATE)");
  sqlite3_busy_timeout(connection_, static_cast<int>(absl::ToInt64Milliseconds(kBusyTimeout)));
  return status;
}

absl::Status Database::Migrate(std::span<const char* const> migrations) {
  return Write([&]() -> absl::Status {
    // The version is read again, since another process may have migrated the file in the meantime.
    ABSL_ASSIGN_OR_RETURN(const size_t version, SchemaVersion(migrations.size()));
    for (const char* sql : migrations.subspan(version)) {
      if (sqlite3_exec(connection_, sql, nullptr, nullptr, nullptr) != SQLITE_OK) return Error();
    }
    ABSL_RETURN_IF_ERROR(Execute(absl::StrCat("PRAGMA application_id = ", kApplicationId)));
    return Execute(absl::StrCat("PRAGMA user_version = ", migrations.size()));
  });
}

absl::Status Database::Error() const {
  const std::string text = absl::StrCat(path_.string(), ": ", sqlite3_errmsg(connection_));
  switch (sqlite3_errcode(connection_)) {
    case SQLITE_BUSY:
      return absl::UnavailableError(text);
    case SQLITE_FULL:
      return absl::ResourceExhaustedError(text + ". Free some space.");
    case SQLITE_NOTADB:
    case SQLITE_CORRUPT:
    case SQLITE_CANTOPEN:
    case SQLITE_READONLY:
      return absl::FailedPreconditionError(text + ". Set TWINRUN_HOME to another folder.");
    default:
      return absl::InternalError(text);
  }
}

absl::Status Database::Query(std::string_view sql, std::initializer_list<Value> values,
                             absl::FunctionRef<absl::Status(const Row&)> visit) {
  sqlite3_stmt*& kept = statements_[sql];
  if (kept == nullptr && sqlite3_prepare_v2(connection_, sql.data(), static_cast<int>(sql.size()),
                                            &kept, nullptr) != SQLITE_OK) {
    return Error();
  }
  sqlite3_stmt* statement = kept;
  const absl::Cleanup reset = [statement] { sqlite3_reset(statement); };
  int index = 0;
  for (const Value& value : values) {
    if (Bind(statement, ++index, value) != SQLITE_OK) return Error();
  }
  int result = SQLITE_OK;
  while ((result = sqlite3_step(statement)) == SQLITE_ROW)
    ABSL_RETURN_IF_ERROR(visit(Row(statement)));
  return result == SQLITE_DONE ? absl::OkStatus() : Error();
}

absl::Status Database::Execute(std::string_view sql, std::initializer_list<Value> values) {
  return Number(sql, values).status();
}

absl::StatusOr<int64_t> Database::Number(std::string_view sql,
                                         std::initializer_list<Value> values) {
  int64_t number = 0;
  ABSL_RETURN_IF_ERROR(Query(sql, values, [&](const Row& row) {
    number = row.Number(0);
    return absl::OkStatus();
  }));
  return number;
}

absl::Status Database::Write(absl::FunctionRef<absl::Status()> work, Sync sync) {
  // With a rollback journal every commit is synced, or a power cut could damage the file.
  if (has_write_ahead_log_ && sync != sync_) {
    ABSL_RETURN_IF_ERROR(
        SetPragma("synchronous", sync == Sync::kNow ? kSynchronousFull : kSynchronousNormal));
    sync_ = sync;
  }
  return Transact("BEGIN IMMEDIATE", work);
}

absl::Status Database::Read(absl::FunctionRef<absl::Status()> work) {
  return Transact("BEGIN", work);
}

absl::Status Database::Transact(std::string_view begin, absl::FunctionRef<absl::Status()> work) {
  ABSL_RETURN_IF_ERROR(Execute(begin));
  absl::Status status = work();
  if (status.ok()) status = Execute("COMMIT");
  if (!status.ok()) Execute("ROLLBACK").IgnoreError();  // SQLite may have rolled back already.
  return status;
}

}  // namespace twinrun
