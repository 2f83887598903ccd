#include "server/storage/retention.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "platform/proto_time.h"
#include "platform/text.h"
#include "re2/re2.h"

namespace twinrun {

namespace {

using absl::StrCat;

// Each transaction is kept short, since it holds up the whole server.
constexpr int kJobsSweptAtOnce = 200;
constexpr int kBlobsAtOnce = 16;
constexpr absl::Duration kLockTimeout = absl::Seconds(30);

// Returns the subfolders of a job's folder that hold runs. The user may have put other things
// there.
std::vector<fs::path> RunFolders(const fs::path& job_folder) {
  static const RE2 name_and_attempt(R"([\w.+-]+\.\d+)");
  std::vector<fs::path> folders;
  ForEachEntry(job_folder, [&](std::string_view name, fs::file_type type) {
    if (type == fs::file_type::directory && RE2::FullMatch(name, name_and_attempt))
      folders.push_back(job_folder / name);
  }).IgnoreError();
  return folders;
}

int64_t TreeSize(const fs::path& folder) {
  int64_t bytes = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error)) {
    std::error_code no_file;
    const uintmax_t size = file->file_size(no_file);
    if (!no_file) bytes += static_cast<int64_t>(size);
  }
  return bytes;
}

absl::Status Delete(Tables& tables, const v1::Job& job, const std::string& who, absl::Time now) {
  ABSL_RETURN_IF_ERROR(tables.DeleteJob(job.id()));
  return tables.Log({now, who, "delete", "job " + job.id(), v1::Verdict_Name(job.verdict())});
}

// One garbage collection, which marks what jobs need and sweeps the rest. Jobs and snapshots keep
// arriving, so each transaction that removes something first marks what the new ones need.
class Collection {
 public:
  Collection(Store& store, const std::string& who, absl::Time now, absl::Time cutoff, bool dry_run)
      : store_(store), who_(who), now_(now), cutoff_(cutoff), dry_run_(dry_run) {}

  absl::StatusOr<v1::CollectGarbageResponse> Run(const fs::path& job_folders) {
    // Folders are listed before jobs are read, so that a new job's folder is never taken for
    // garbage.
    const std::vector<std::string> folders =
        ListFolder(job_folders).value_or(std::vector<std::string>());
    ABSL_RETURN_IF_ERROR(Repeat(&Collection::SortJobs));
    for (const std::string& name : folders) {
      if (RowId(name) < 0 || jobs_.contains(RowId(name))) continue;
      // Only a folder whose job is in the audit log is twinrun's to remove.
      ABSL_ASSIGN_OR_RETURN(const auto log, store_.Get(&Tables::LogAbout, "job " + name));
      if (log.entries().empty()) continue;
      for (const fs::path& run : RunFolders(job_folders / name)) {
        Freed(TreeSize(run));
        if (!dry_run_) RemoveTree(run);
      }
      if (!dry_run_) rmdir((job_folders / name).c_str());
    }
    ABSL_RETURN_IF_ERROR(Repeat(&Collection::SweepSnapshots));
    ABSL_RETURN_IF_ERROR(Repeat(&Collection::SweepChunks));
    return result_;
  }

 private:
  // Calls `part`, each time in a new transaction, until it returns that there is no more to do.
  absl::Status Repeat(absl::StatusOr<bool> (Collection::*part)(Tables&)) {
    for (bool more = true; more;) {
      ABSL_RETURN_IF_ERROR(store_.Write([&](Tables& tables) -> absl::Status {
        ABSL_ASSIGN_OR_RETURN(more, (this->*part)(tables));
        return dry_run_ ? absl::OkStatus() : tables.Shrink();
      }));
    }
    return absl::OkStatus();
  }

  void Freed(int64_t bytes) { result_.set_freed_bytes(result_.freed_bytes() + bytes); }

  absl::StatusOr<bool> SortJobs(Tables& tables) {
    ABSL_ASSIGN_OR_RETURN(const auto jobs, tables.JobsAfter(last_job_, kJobsSweptAtOnce));
    for (const v1::Job& job : jobs) {
      last_job_ = RowId(job.id());
      if (IsOpen(job) || FromProto(job.end_time()) > cutoff_) {
        jobs_.insert(last_job_);
        snapshots_.insert(job.source().snapshot());
        for (const v1::Side& side : job.source().sides()) snapshots_.insert(side.code().snapshot());
        chunks_.insert(job.source().baseline_sha256());
        if (job.spec().audit() == v1::AUDIT_KIND_RECORD) records_.push_back(job.id());
        continue;
      }
      result_.set_jobs(result_.jobs() + 1);
      ABSL_ASSIGN_OR_RETURN(const int64_t size, tables.JobSize(job.id()));
      Freed(size);
      if (!dry_run_) ABSL_RETURN_IF_ERROR(Delete(tables, job, who_, now_));
    }
    return std::ssize(jobs) == kJobsSweptAtOnce;
  }

  // A record can gain a part at any time, so each is read afresh.
  absl::Status MarkParts(Tables& tables) {
    for (const std::string& id : records_) {
      ABSL_ASSIGN_OR_RETURN(const auto jobs, tables.JobsAfter(RowId(id) - 1, 1));
      for (const v1::Job& job : jobs)
        snapshots_.insert(job.part_snapshots().begin(), job.part_snapshots().end());
    }
    return absl::OkStatus();
  }

  absl::StatusOr<bool> SweepSnapshots(Tables& tables) {
    if (auto behind = SortJobs(tables); !behind.ok() || *behind) return behind;
    ABSL_ASSIGN_OR_RETURN(const auto all, tables.SnapshotsAfter(last_swept_, kBlobsAtOnce));
    const auto is_marked = [&](const Tables::Stored& one) { return snapshots_.contains(one.id); };
    if (!std::ranges::all_of(all, is_marked)) ABSL_RETURN_IF_ERROR(MarkParts(tables));
    for (const Tables::Stored& snapshot : all) {
      last_swept_ = snapshot.row;
      if (snapshots_.contains(snapshot.id)) continue;
      Freed(snapshot.size);
      if (!dry_run_) ABSL_RETURN_IF_ERROR(tables.DeleteSnapshot(snapshot.id));
    }
    return std::ssize(all) == kBlobsAtOnce;
  }

  absl::StatusOr<bool> MarkChunks(Tables& tables) {
    ABSL_ASSIGN_OR_RETURN(const auto all, tables.SnapshotsAfter(last_marked_, kBlobsAtOnce));
    for (const Tables::Stored& stored : all) {
      last_marked_ = stored.row;
      if (dry_run_ && !snapshots_.contains(stored.id)) continue;
      ABSL_ASSIGN_OR_RETURN(const v1::Snapshot snapshot, tables.Snapshot(stored.id));
      for (const v1::SnapshotEntry& entry : snapshot.entries())
        chunks_.insert(entry.chunks().begin(), entry.chunks().end());
    }
    return std::ssize(all) == kBlobsAtOnce;
  }

  absl::StatusOr<bool> SweepChunks(Tables& tables) {
    if (auto behind = SortJobs(tables); !behind.ok() || *behind) return behind;
    if (auto behind = MarkChunks(tables); !behind.ok() || *behind) return behind;
    ABSL_ASSIGN_OR_RETURN(const auto all, tables.ChunksAfter(last_chunk_, kBlobsAtOnce));
    for (const Tables::Stored& chunk : all) {
      last_chunk_ = chunk.row;
      if (chunks_.contains(chunk.id)) continue;
      Freed(chunk.size);
      if (!dry_run_) ABSL_RETURN_IF_ERROR(tables.DeleteChunk(chunk.id));
    }
    return std::ssize(all) == kBlobsAtOnce;
  }

  Store& store_;
  std::string who_;
  absl::Time now_;
  absl::Time cutoff_;
  bool dry_run_;
  v1::CollectGarbageResponse result_;
  // The jobs, snapshots and chunks that are marked to stay.
  absl::flat_hash_set<int64_t> jobs_;
  absl::flat_hash_set<std::string> snapshots_;
  absl::flat_hash_set<std::string> chunks_;
  std::vector<std::string> records_;
  // The last row that each pass has handled.
  int64_t last_job_ = 0;
  int64_t last_swept_ = 0;
  int64_t last_marked_ = 0;
  int64_t last_chunk_ = 0;
};

}  // namespace

absl::StatusOr<Fd> HoldDeletions(const fs::path& home) {
  for (const absl::Time deadline = absl::Now() + kLockTimeout; absl::Now() < deadline;
       absl::SleepFor(absl::Milliseconds(50))) {
    absl::StatusOr<Fd> lock = TryLock(home / "deletions.lock");
    if (!absl::IsUnavailable(lock.status())) return lock;
  }
  return absl::FailedPreconditionError("a backup or a gc is under way. Try again when it is done.");
}

absl::Status Retention::DeleteJob(const std::string& who, std::string_view id) const {
  ABSL_ASSIGN_OR_RETURN(const Fd lock, HoldDeletions(home_));
  ABSL_RETURN_IF_ERROR(store_.Write([&](Tables& tables) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const v1::Job job, tables.Job(id));
    if (!IsOpen(job)) return Delete(tables, job, who, now_());
    return absl::FailedPreconditionError(
        StrCat("job ", job.id(), " has not ended. First: twinrun cancel ", job.id()));
  }));
  // This removes the job's files, and the source that no other job uses.
  ABSL_RETURN_IF_ERROR(Collection(store_, who, now_(), absl::InfinitePast(), /*dry_run=*/false)
                           .Run(RunFiles(home_).Jobs())
                           .status());
  return store_.Scrub();
}

absl::StatusOr<v1::CollectGarbageResponse> Retention::CollectGarbage(
    const std::string& who, const v1::CollectGarbageRequest& request) const {
  const absl::Duration keep =
      request.has_keep() ? FromProto(request.keep()) : keep_.value_or(absl::InfiniteDuration());
  if (keep < absl::ZeroDuration()) return absl::InvalidArgumentError("keep is negative");
  ABSL_ASSIGN_OR_RETURN(const Fd lock, HoldDeletions(home_));
  const absl::Time now = now_();
  ABSL_ASSIGN_OR_RETURN(
      v1::CollectGarbageResponse result,
      Collection(store_, who, now, now - keep, request.dry_run()).Run(RunFiles(home_).Jobs()));
  if (request.dry_run() || (who == kServiceItself && result.freed_bytes() == 0)) return result;
  const std::string kept =
      keep == absl::InfiniteDuration() ? "all jobs" : "the last " + absl::FormatDuration(keep);
  ABSL_RETURN_IF_ERROR(store_.Write([&](Tables& tables) {
    return tables.Log({now_(), who, "gc", "home",
                       StrCat("kept ", kept, "; deleted ", Counted(result.jobs(), "job"),
                              " and freed ", result.freed_bytes(), " bytes")});
  }));
  ABSL_RETURN_IF_ERROR(store_.Scrub());
  return result;
}

}  // namespace twinrun
