#include "server/storage/store.h"

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "audit/job/nodes.h"
#include "google/protobuf/util/message_differencer.h"
#include "platform/crypto/sha256.h"
#include "server/storage/rows.h"

namespace twinrun {
namespace {

using Blob = Database::Blob;
using Row = Database::Row;
using Values = std::initializer_list<Database::Value>;

// A released migration is never edited: a change of schema is a new file at the end.
constexpr const char* kMigrations[] = {
#include "server/storage/migrations/1_first.sql.inc"
    ,
#include "server/storage/migrations/2_vacuum_due.sql.inc"
};

absl::StatusOr<std::vector<Tables::Stored>> AllStored(Database& database, std::string_view sql,
                                                      Values values) {
  std::vector<Tables::Stored> all;
  ABSL_RETURN_IF_ERROR(database.Query(sql, values, [&](const Row& row) {
    all.push_back({row.Number(0), std::string(row.Bytes(1)), row.Number(2)});
    return absl::OkStatus();
  }));
  return all;
}

std::string NoSuchJob(std::string_view id) {
  return absl::StrCat("there is no job ", id, ". `twinrun list` shows those that there are.");
}

}  // namespace

int64_t RowId(std::string_view id) {
  int64_t number = 0;
  return absl::SimpleAtoi(id, &number) ? number : -1;
}

absl::Status Tables::AddJob(v1::Job& job, std::string_view owner, std::string_view request_id) {
  ABSL_ASSIGN_OR_RETURN(
      const int64_t id,
      database_.Number(
          "INSERT INTO jobs VALUES (NULL, nullif(?, ''), ?, ?, 1, 0, '', '', x'') RETURNING id",
          {request_id, owner, job.submitter()}));
  job.set_id(absl::StrCat(id));
  return UpdateJob({}, job);
}

absl::StatusOr<v1::Job> Tables::Job(std::string_view id) {
  ABSL_ASSIGN_OR_RETURN(v1::Job job, One<v1::Job>(database_, "SELECT job FROM jobs WHERE id = ?",
                                                  RowId(id), NoSuchJob(id)));
  ABSL_ASSIGN_OR_RETURN(
      std::vector<v1::Run> runs,
      All<v1::Run>(database_, "SELECT run FROM runs WHERE job = ? ORDER BY id", {RowId(id)}));
  for (v1::Run& run : runs) *job.add_runs() = std::move(run);
  return job;
}

absl::Status Tables::UpdateJob(const v1::Job& before, v1::Job& job) {
  for (int i = 0; i < job.runs_size(); ++i) {
    if (i >= before.runs_size() ||
        !google::protobuf::util::MessageDifferencer::Equals(before.runs(i), job.runs(i))) {
      ABSL_RETURN_IF_ERROR(PutRun(*job.mutable_runs(i)));
    }
  }
  job.set_revision(job.revision() + 1);
  v1::Job alone = job;
  alone.clear_runs();
  return database_.Execute(
      "UPDATE jobs SET open = ?, revision = ?, machine_id = ?, verdict = ?, job = ? WHERE id = ?",
      {int64_t{IsOpen(job)}, job.revision(), job.machine_id(), v1::Verdict_Name(job.verdict()),
       Blob{alone.SerializeAsString()}, RowId(job.id())});
}

absl::Status Tables::SetOwner(std::string_view job, std::string_view owner) {
  return database_.Execute("UPDATE jobs SET owner = ? WHERE id = ?", {owner, RowId(job)});
}

absl::Status Tables::PutRun(v1::Run& run) {
  if (run.id().empty()) {
    ABSL_ASSIGN_OR_RETURN(
        const int64_t id,
        database_.Number(
            "INSERT INTO runs VALUES (NULL, ?, ?, ?, 0, '', '', '', '', '', '', '', x'') "
            "RETURNING id",
            {RowId(run.job()), run.plan().name(), run.plan().machine_id()}));
    run.set_id(absl::StrCat(id));
  }
  const v1::Fingerprint& fingerprint = run.outcome().fingerprint();
  const auto& gpus = fingerprint.software().gpus();
  return database_.Execute(
      "UPDATE runs SET state = ?, worker = ?, stack_id = ?, cpu = ?, gpu = ?, gpu_driver = ?, "
      "cudnn = ?, torch = ?, run = ? WHERE id = ?",
      {int64_t{run.state()}, absl::StrJoin(WorkersOf(run), " "), fingerprint.stack_id(),
       fingerprint.machine().cpu_model(), gpus.empty() ? std::string() : gpus[0].name(),
       fingerprint.machine().gpu_driver(), fingerprint.software().cudnn(),
       fingerprint.software().torch(), Blob{run.SerializeAsString()}, RowId(run.id())});
}

absl::StatusOr<std::optional<std::string>> Tables::JobOfRequest(std::string_view request_id) {
  ABSL_ASSIGN_OR_RETURN(const int64_t id,
                        database_.Number("SELECT id FROM jobs WHERE request_id = ?", {request_id}));
  return id == 0 ? std::nullopt : std::optional(absl::StrCat(id));
}

absl::StatusOr<std::vector<v1::Job>> Tables::JobsBefore(int64_t id, int limit) {
  return All<v1::Job>(database_, "SELECT job FROM jobs WHERE id < ? ORDER BY id DESC LIMIT ?",
                      {id, int64_t{limit}});
}

absl::StatusOr<std::vector<v1::Job>> Tables::JobsAfter(int64_t id, int limit) {
  return All<v1::Job>(database_, "SELECT job FROM jobs WHERE id > ? ORDER BY id LIMIT ?",
                      {id, int64_t{limit}});
}

absl::StatusOr<int64_t> Tables::JobSize(std::string_view id) {
  return database_.Number(
      "SELECT length(job) + (SELECT total(length(run)) FROM runs WHERE job = ?1) + "
      "(SELECT total(length(report)) FROM reports WHERE job = ?1) FROM jobs WHERE id = ?1",
      {RowId(id)});
}

absl::Status Tables::DeleteJob(std::string_view id) {
  for (const char* sql : {"DELETE FROM reports WHERE job = ?", "DELETE FROM runs WHERE job = ?",
                          "DELETE FROM jobs WHERE id = ?"}) {
    ABSL_RETURN_IF_ERROR(database_.Execute(sql, {RowId(id)}));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::map<int64_t, int64_t>> Tables::OpenJobs(std::string_view owner) {
  std::map<int64_t, int64_t> revisions;
  ABSL_RETURN_IF_ERROR(database_.Query("SELECT id, revision FROM jobs WHERE open AND owner = ?",
                                       {owner}, [&](const Row& row) {
                                         revisions[row.Number(0)] = row.Number(1);
                                         return absl::OkStatus();
                                       }));
  return revisions;
}

absl::StatusOr<std::vector<std::string>> Tables::OwnersOfOpenJobs() {
  // This jumps through the index from owner to owner. DISTINCT would read every open job.
  return All<std::string>(
      database_,
      "WITH RECURSIVE owners(name) AS (SELECT min(owner) FROM jobs WHERE open UNION ALL "
      "SELECT (SELECT min(owner) FROM jobs WHERE open AND owner > name) FROM owners "
      "WHERE name NOT NULL) SELECT name FROM owners WHERE name NOT NULL",
      {});
}

absl::StatusOr<v1::Run> Tables::Run(std::string_view id) {
  return One<v1::Run>(database_, "SELECT run FROM runs WHERE id = ?", RowId(id),
                      absl::StrCat("there is no run ", id));
}

absl::StatusOr<std::vector<v1::Run>> Tables::RunningRuns(std::string_view owner,
                                                         std::string_view worker) {
  return All<v1::Run>(database_,
                      "SELECT run FROM runs CROSS JOIN jobs ON runs.job = jobs.id "
                      "WHERE state = ?1 AND owner = ?2 AND (?3 = '' OR instr(worker, ?3))",
                      {int64_t{v1::Run::STATE_RUNNING}, owner, worker});
}

absl::StatusOr<std::vector<v1::Run>> Tables::EndedRuns(std::string_view worker, int limit) {
  return All<v1::Run>(
      database_,
      "SELECT run FROM runs WHERE state = ? AND instr(worker, ?) ORDER BY id DESC LIMIT ?",
      {int64_t{v1::Run::STATE_ENDED}, worker, int64_t{limit}});
}

absl::StatusOr<v1::Report> Tables::Report(std::string_view job) {
  return One<v1::Report>(database_, "SELECT report FROM reports WHERE job = ?", RowId(job),
                         NoSuchJob(job));
}

absl::Status Tables::PutReport(const v1::Report& report) {
  return database_.Execute("INSERT OR REPLACE INTO reports VALUES (?, ?)",
                           {RowId(report.job()), Blob{report.SerializeAsString()}});
}

absl::StatusOr<std::optional<int64_t>> Tables::ChunkSize(std::string_view sha256) {
  ABSL_ASSIGN_OR_RETURN(
      const int64_t over,
      database_.Number("SELECT length(data) + 1 FROM chunks WHERE sha256 = ?", {sha256}));
  return over == 0 ? std::nullopt : std::optional(over - 1);
}

absl::StatusOr<v1::Chunk> Tables::Chunk(std::string_view sha256) {
  v1::Chunk chunk;
  chunk.set_sha256(sha256);
  ABSL_ASSIGN_OR_RETURN(*chunk.mutable_data(),
                        One<std::string>(database_, "SELECT data FROM chunks WHERE sha256 = ?",
                                         sha256, absl::StrCat("there is no chunk ", sha256)));
  return chunk;
}

absl::Status Tables::PutChunk(const v1::Chunk& chunk) {
  return database_.Execute("INSERT OR IGNORE INTO chunks VALUES (?, ?)",
                           {chunk.sha256(), Blob{chunk.data()}});
}

absl::StatusOr<bool> Tables::HasSnapshot(std::string_view id) {
  ABSL_ASSIGN_OR_RETURN(const int64_t found,
                        database_.Number("SELECT 1 FROM snapshots WHERE id = ?", {id}));
  return found != 0;
}

absl::StatusOr<v1::Snapshot> Tables::Snapshot(std::string_view id) {
  return One<v1::Snapshot>(database_, "SELECT snapshot FROM snapshots WHERE id = ?", id,
                           absl::StrCat("there is no snapshot ", id));
}

absl::StatusOr<std::string> Tables::PutSnapshot(const v1::Snapshot& snapshot) {
  const std::string bytes = snapshot.SerializeAsString();
  std::string id = Sha256Hex(bytes);
  ABSL_RETURN_IF_ERROR(
      database_.Execute("INSERT OR IGNORE INTO snapshots VALUES (?, ?)", {id, Blob{bytes}}));
  return id;
}

absl::StatusOr<std::vector<Tables::Stored>> Tables::ChunksAfter(int64_t row, int limit) {
  return AllStored(
      database_,
      "SELECT rowid, sha256, length(data) FROM chunks WHERE rowid > ? ORDER BY rowid LIMIT ?",
      {row, int64_t{limit}});
}

absl::StatusOr<std::vector<Tables::Stored>> Tables::SnapshotsAfter(int64_t row, int limit) {
  return AllStored(
      database_,
      "SELECT rowid, id, length(snapshot) FROM snapshots WHERE rowid > ? ORDER BY rowid LIMIT ?",
      {row, int64_t{limit}});
}

absl::Status Tables::DeleteChunk(std::string_view sha256) {
  return database_.Execute("DELETE FROM chunks WHERE sha256 = ?", {sha256});
}

absl::Status Tables::DeleteSnapshot(std::string_view id) {
  return database_.Execute("DELETE FROM snapshots WHERE id = ?", {id});
}

absl::Status Tables::Shrink() { return database_.Execute("PRAGMA incremental_vacuum"); }

absl::StatusOr<int64_t> Tables::OutsideVersion() { return database_.Number("PRAGMA data_version"); }

absl::StatusOr<std::unique_ptr<Store>> Store::Open(const fs::path& path, Timer timer) {
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Database> database, Database::Open(path, kMigrations));
  return std::unique_ptr<Store>(new Store(std::move(database), std::move(timer)));
}

absl::Status Store::Timed(std::string_view kind, absl::FunctionRef<absl::Status(Tables&)> work) {
  const absl::Time start = absl::Now();
  const absl::MutexLock lock(mutex_);
  Tables tables(*database_);
  absl::Status status = work(tables);
  if (timer_) timer_(kind, absl::Now() - start);
  return status;
}

absl::Status Store::Write(absl::FunctionRef<absl::Status(Tables&)> work, Sync sync) {
  return Timed("write", [&](Tables& tables) {
    return database_->Write([&] { return work(tables); }, sync);
  });
}

absl::Status Store::Read(absl::FunctionRef<absl::Status(Tables&)> work) {
  return Timed("read",
               [&](Tables& tables) { return database_->Read([&] { return work(tables); }); });
}

absl::Status Store::EmptyJournal() {
  const absl::MutexLock lock(mutex_);
  return database_->EmptyJournal();
}

absl::Status Store::Scrub() {
  const absl::MutexLock lock(mutex_);
  ABSL_ASSIGN_OR_RETURN(const int64_t due, database_->Number("SELECT count(*) FROM vacuum_due"));
  if (due > 0) {
    ABSL_RETURN_IF_ERROR(database_->Execute("VACUUM"));
    ABSL_RETURN_IF_ERROR(database_->Execute("DELETE FROM vacuum_due"));
  }
  return database_->EmptyJournal();
}

absl::Status Store::CopyTo(const fs::path& path) {
  const absl::MutexLock lock(mutex_);
  return database_->Execute("VACUUM INTO ?", {path.string()});
}

}  // namespace twinrun
