#include "server/storage/backup.h"

#include <fcntl.h>
#include <unistd.h>

#include <limits>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "server/storage/retention.h"
#include "server/storage/run_files.h"
#include "server/storage/store.h"

namespace twinrun {
namespace {

constexpr int kJobsCopiedAtOnce = 200;

// Copies only the files of runs that have ended. A restored server would mistake a partial file for
// the start of what the run sends next, and append to it.
absl::Status CopyFiles(const v1::Job& job, const RunFiles& from, const RunFiles& to) {
  for (const v1::Run& run : job.runs()) {
    std::error_code error;
    if (run.state() != v1::Run::STATE_ENDED || (!fs::exists(from.Folder(run), error) && !error))
      continue;
    ABSL_RETURN_IF_ERROR(MakeFolders(to.Folder(run)));
    fs::copy(from.Folder(run), to.Folder(run), error);
    if (error)
      return absl::ErrnoToStatus(error.value(), "cannot copy " + from.Folder(run).string());
  }
  to.RemoveWeights(job.id());
  return absl::OkStatus();
}

absl::StatusOr<int64_t> Fill(const fs::path& home, const fs::path& folder) {
  ABSL_ASSIGN_OR_RETURN(const Fd lock, HoldDeletions(home));
  ABSL_ASSIGN_OR_RETURN(const auto live, Store::Open(home / kStoreFile));
  ABSL_RETURN_IF_ERROR(live->CopyTo(folder / kStoreFile));
  ABSL_ASSIGN_OR_RETURN(const auto copy, Store::Open(folder / kStoreFile));
  int64_t count = 0;
  for (int64_t before = std::numeric_limits<int64_t>::max();;) {
    ABSL_ASSIGN_OR_RETURN(const auto jobs,
                          copy->Get(&Tables::JobsBefore, before, kJobsCopiedAtOnce));
    for (const v1::Job& listed : jobs) {
      ABSL_ASSIGN_OR_RETURN(const v1::Job job, copy->Get(&Tables::Job, listed.id()));
      ABSL_RETURN_IF_ERROR(CopyFiles(job, RunFiles(home), RunFiles(folder)));
      ++count;
    }
    if (jobs.empty() || !absl::SimpleAtoi(jobs.back().id(), &before)) return count;
  }
}

}  // namespace

absl::StatusOr<int64_t> BackUp(const fs::path& home, const fs::path& to) {
  std::error_code error;
  const fs::path target = (fs::absolute(to, error) / "").lexically_normal().parent_path();
  if (!fs::exists(home / kStoreFile, error)) {
    return absl::NotFoundError(home.string() +
                               " holds no jobs. Set TWINRUN_HOME to the server's home.");
  }
  if (to.empty() || fs::exists(fs::symlink_status(target, error))) {
    return absl::AlreadyExistsError("'" + to.string() + "' is there already. Name a new folder.");
  }
  ABSL_RETURN_IF_ERROR(MakeFolders(target.parent_path()));
  ABSL_ASSIGN_OR_RETURN(const TemporaryFolder part,
                        TemporaryFolder::In(target.parent_path(), ".twinrun-backup-"));
  ABSL_ASSIGN_OR_RETURN(const int64_t jobs, Fill(home, part.path()));
  ABSL_ASSIGN_OR_RETURN(const Fd parent, OpenFile(target.parent_path(), O_RDONLY | O_DIRECTORY));
  if (syncfs(parent.get()) != 0 || rename(part.path().c_str(), target.c_str()) != 0 ||
      fsync(parent.get()) != 0) {
    return FileError("write", target);
  }
  return jobs;
}

}  // namespace twinrun
