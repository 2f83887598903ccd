// Jobs, runs, reports, snapshots, tokens, keys and the audit log in SQLite.

#ifndef SERVER_STORAGE_STORE_H_
#define SERVER_STORAGE_STORE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/storage/database.h"
#include "twinrun/v1/access.pb.h"
#include "twinrun/v1/evidence.pb.h"
#include "twinrun/v1/job.pb.h"
#include "twinrun/v1/snapshot.pb.h"

namespace twinrun {

// The name of the database's file in a home.
inline constexpr char kStoreFile[] = "twinrun.db";

inline bool IsOpen(const v1::Job& job) {
  return job.state() == v1::Job::STATE_QUEUED || job.state() == v1::Job::STATE_RUNNING;
}

// Returns the id of a job or a run as a number, or -1 if it is not a number.
int64_t RowId(std::string_view id);

// The `who` of actions that the service takes by itself. No token can have this name.
inline constexpr std::string_view kServiceItself = "twinrun";

// An action to write to the audit log. The fields are as in AuditLogEntry.
struct LoggedAction {
  absl::Time time;
  std::string who;
  std::string action;
  std::string subject;
  std::string detail = {};
};

// The queries, for use only within a Store's transaction. An unknown id gives NOT_FOUND.
class Tables {
 public:
  explicit Tables(Database& database) : database_(database) {}

  // Stores a new job and sets its id. `request_id` may be empty.
  absl::Status AddJob(v1::Job& job, std::string_view owner, std::string_view request_id);
  // Returns the job with its runs.
  absl::StatusOr<v1::Job> Job(std::string_view id);
  // Stores the job, with its revision raised, and those of its runs that differ from `before`'s.
  // New runs get their ids.
  absl::Status UpdateJob(const v1::Job& before, v1::Job& job);
  absl::Status SetOwner(std::string_view job, std::string_view owner);
  absl::StatusOr<std::optional<std::string>> JobOfRequest(std::string_view request_id);
  // Returns jobs with lower ids, newest first, without their runs.
  absl::StatusOr<std::vector<v1::Job>> JobsBefore(int64_t id, int limit);
  // Returns jobs with higher ids, oldest first, without their runs.
  absl::StatusOr<std::vector<v1::Job>> JobsAfter(int64_t id, int limit);
  // These two include the job's runs and its report.
  absl::StatusOr<int64_t> JobSize(std::string_view id);
  absl::Status DeleteJob(std::string_view id);
  // The revision of each open job of the owner.
  absl::StatusOr<std::map<int64_t, int64_t>> OpenJobs(std::string_view owner);
  absl::StatusOr<std::vector<std::string>> OwnersOfOpenJobs();

  absl::StatusOr<v1::Run> Run(std::string_view id);
  // Returns the running runs of the owner's jobs on all workers whose ids hold `worker`.
  absl::StatusOr<std::vector<v1::Run>> RunningRuns(std::string_view owner,
                                                   std::string_view worker = "");

  // Returns the runs that have ended on the worker, newest first.
  absl::StatusOr<std::vector<v1::Run>> EndedRuns(std::string_view worker, int limit);

  absl::StatusOr<v1::Report> Report(std::string_view job);
  absl::Status PutReport(const v1::Report& report);

  // Empty if there is no such chunk.
  absl::StatusOr<std::optional<int64_t>> ChunkSize(std::string_view sha256);
  absl::StatusOr<v1::Chunk> Chunk(std::string_view sha256);
  absl::Status PutChunk(const v1::Chunk& chunk);
  absl::StatusOr<bool> HasSnapshot(std::string_view id);
  absl::StatusOr<v1::Snapshot> Snapshot(std::string_view id);
  // Returns its id.
  absl::StatusOr<std::string> PutSnapshot(const v1::Snapshot& snapshot);

  // Describes a chunk or a snapshot. The next two methods list them in the order of storing.
  struct Stored {
    int64_t row;
    std::string id;
    int64_t size;
  };
  absl::StatusOr<std::vector<Stored>> ChunksAfter(int64_t row, int limit);
  absl::StatusOr<std::vector<Stored>> SnapshotsAfter(int64_t row, int limit);
  absl::Status DeleteChunk(std::string_view sha256);
  absl::Status DeleteSnapshot(std::string_view id);
  // Gives the room that deletions have left back to the file system.
  absl::Status Shrink();

  // Returns a number that changes whenever another process has written to the database.
  absl::StatusOr<int64_t> OutsideVersion();

  // ALREADY_EXISTS if a token in force has the name.
  absl::Status AddToken(const v1::Token& token, std::string_view sha256);
  absl::Status RevokeToken(std::string_view name, absl::Time now);
  // Finds a token, even a revoked one, by the SHA-256 of its secret.
  absl::StatusOr<v1::Token> Token(std::string_view sha256);
  absl::StatusOr<std::vector<v1::Token>> Tokens();

  // Appends to the audit log. Call it in the transaction that performs the action.
  absl::Status Log(const LoggedAction& logged);
  absl::StatusOr<std::vector<v1::AuditLogEntry>> LogAfter(int64_t number, int limit);
  absl::StatusOr<v1::LogExcerpt> LogAbout(std::string_view subject);

  // The marks on suspect devices are entries of the audit log, so they outlast their jobs.
  absl::Status MarkSuspect(const v1::SuspectDevice& suspect, std::string_view job, absl::Time now);
  // NOT_FOUND if the device has no mark.
  absl::Status ClearSuspect(const std::string& device, const std::string& who, absl::Time now);
  absl::StatusOr<std::vector<v1::SuspectDevice>> Suspects();

  // Oldest first.
  absl::StatusOr<std::vector<v1::SigningKey>> Keys();
  // Returns the private key in use, as PEM. NOT_FOUND if no key has been made yet.
  absl::StatusOr<std::string> PrivateKey();
  // Retires the previous key, and erases its private half.
  absl::Status AddKey(const v1::SigningKey& key, std::string_view private_key);

 private:
  absl::Status PutRun(v1::Run& run);

  Database& database_;
};

// Owns the connection to the database. Thread-safe: transactions run one at a time, so `work` must
// not call the store. Other processes may use the same file.
class Store {
 public:
  // Called after each transaction with "read" or "write" and its duration, including any wait.
  using Timer = std::function<void(std::string_view kind, absl::Duration)>;

  static absl::StatusOr<std::unique_ptr<Store>> Open(const fs::path& path, Timer timer = nullptr);

  // What `work` wrote is stored when this returns OK, and is undone otherwise.
  absl::Status Write(absl::FunctionRef<absl::Status(Tables&)> work, Sync sync = Sync::kNow);
  absl::Status Read(absl::FunctionRef<absl::Status(Tables&)> work);

  // Writes a new database with all that this one holds at one moment. Others can go on writing.
  absl::Status CopyTo(const fs::path& path);

  // Truncates SQLite's journal. Until that is done, a file that has shrunk may keep its size.
  absl::Status EmptyJournal();
  // Leaves no copy of what has been deleted in the file or its journal, unless a reader in another
  // process holds the journal, which then loses it at a later checkpoint.
  absl::Status Scrub();

  // Reads one value: `store.Get(&Tables::Job, id)`.
  template <typename T, typename... Parameters, typename... Arguments>
  absl::StatusOr<T> Get(absl::StatusOr<T> (Tables::*query)(Parameters...),
                        const Arguments&... arguments) {
    absl::StatusOr<T> result;
    absl::Status status =
        Read([&](Tables& tables) { return (result = (tables.*query)(arguments...)).status(); });
    if (!status.ok()) return status;
    return result;
  }

 private:
  Store(std::unique_ptr<Database> database, Timer timer)
      : database_(std::move(database)), timer_(std::move(timer)) {}

  absl::Status Timed(std::string_view kind, absl::FunctionRef<absl::Status(Tables&)> work);

  absl::Mutex mutex_;
  std::unique_ptr<Database> database_;
  Timer timer_;
};

}  // namespace twinrun

#endif  // SERVER_STORAGE_STORE_H_
