// The files of one run: what it sees, what it may change, and what is learnt from them afterwards.
// All phases of the run share them.

#ifndef WORKER_WORKSPACE_WORKSPACE_H_
#define WORKER_WORKSPACE_WORKSPACE_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "platform/files.h"
#include "twinrun/v1/job.pb.h"
#include "twinrun/v1/snapshot.pb.h"
#include "worker/workspace/run_folder.h"
#include "worker/workspace/site.h"

namespace twinrun {

// It owns the run's top and scratch folders, and removes them when destroyed. Not thread-safe.
class Workspace {
 public:
  // Gives FAILED_PRECONDITION if the site has no protection and the job lacks `--allow-write /`.
  static absl::StatusOr<std::unique_ptr<Workspace>> Make(Site site, const v1::Job& job,
                                                         bool has_slurm_tasks = false);

  absl::Status Fill(v1::Snapshot snapshot, ChunkFetcher fetch);

  // Points libraries' variables at folders that the run may write to, and prepares the paths that
  // the command and the variables name. Call it once, before the first launch.
  void Ready(const std::vector<std::string>& command,
             std::map<std::string, std::string>& environment);

  // After the run, copies what it wrote to single files of allow_write to their real paths. A view
  // can pass only a whole folder through, since a file may be replaced by renaming another.
  absl::Status WriteBack() const;

  const v1::Snapshot& snapshot() const { return snapshot_; }
  bool has_slurm_tasks() const { return has_slurm_tasks_; }
  const RunFolder& run() const { return run_; }
  const std::vector<fs::path>& writable() const { return writable_; }
  // The folder with the probe's files, as the worker sees it and as the run does.
  const fs::path& scratch() const { return scratch_.path(); }
  fs::path ScratchInRun() const { return run_.has_view() ? kScratchInView : scratch(); }
  // The folder in which the run's downloads land, in the form that downloads.h takes.
  fs::path DownloadsFolder() const {
    return run_.top / (run_.has_view() ? kLayerFolder : "caches");
  }

 private:
  Workspace(const v1::Job& job, Protection protection, TemporaryFolder top,
            TemporaryFolder scratch);

  v1::Job job_;
  bool has_slurm_tasks_ = false;
  TemporaryFolder top_;
  TemporaryFolder scratch_;
  v1::Snapshot snapshot_;
  RunFolder run_;
  std::vector<fs::path> writable_;
  // The files of allow_write, each with the times of the real one and of the layer's at the start.
  std::map<fs::path, std::vector<fs::file_time_type>> written_back_;
};

}  // namespace twinrun

#endif  // WORKER_WORKSPACE_WORKSPACE_H_
