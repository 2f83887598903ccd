// What a worker keeps from one run of a job for the next.

#ifndef WORKER_JOB_MEMORY_H_
#define WORKER_JOB_MEMORY_H_

#include <list>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "platform/files.h"
#include "twinrun/v1/run.pb.h"
#include "worker/workspace/kept_files.h"

namespace twinrun {

// It owns a folder of the job's downloads, which is removed with it. Thread-safe.
class JobMemory {
 public:
  explicit JobMemory(std::string job) : job_(std::move(job)) {}

  const std::string& job() const { return job_; }

  // Returns the union of FileUse::inputs over the job's runs so far.
  std::set<std::string> inputs() const;
  void AddInputs(const std::set<std::string>& inputs);

  // See workspace/downloads.h. They are kept under `parent`, which must be on the disk of `own`.
  void KeepDownloads(const fs::path& own, const fs::path& parent);
  void ProvideDownloads(const fs::path& own) const;

  // These keep a run's snapshots and the values of its pins, and give a later run those that its
  // plan asks for. `folder` is the probe's, and `writable` the paths of allow_write.
  void KeepProbeFiles(const v1::RunPlan& plan, const fs::path& folder,
                      const std::vector<fs::path>& writable);
  void ProvideProbeFiles(const v1::RunPlan& plan, const fs::path& folder) const;

 private:
  std::string job_;
  mutable absl::Mutex mutex_;
  std::set<std::string> inputs_;
  std::optional<TemporaryFolder> downloads_;
  KeptFiles snapshots_;
  KeptFiles values_;
};

// Remembers the jobs whose runs are under way, and the last few that have not ended. Thread-safe.
class RecentJobs {
 public:
  std::shared_ptr<JobMemory> Of(const std::string& job);
  std::vector<std::string> ids();
  // The job's files go once no run of it is under way.
  void Forget(const std::string& job);

 private:
  absl::Mutex mutex_;
  // The most recently used job is at the front.
  std::list<std::shared_ptr<JobMemory>> jobs_;
};

}  // namespace twinrun

#endif  // WORKER_JOB_MEMORY_H_
