// What a worker keeps from one run of a job for the next.

#ifndef WORKER_JOB_MEMORY_H_
#define WORKER_JOB_MEMORY_H_

#include <list>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "platform/files.h"

namespace twinrun {

// Thread-safe.
class JobMemory {
 public:
  explicit JobMemory(std::string job) : job_(std::move(job)) {}

  const std::string& job() const { return job_; }

  // The inputs of its runs so far, as in FileUse.
  std::set<std::string> inputs() const;
  void AddInputs(const std::set<std::string>& inputs);

  // As in workspace/downloads.h. They are kept under `parent`, on the same disk as `own`.
  void KeepDownloads(const fs::path& own, const fs::path& parent);
  void ProvideDownloads(const fs::path& own) const;

 private:
  std::string job_;
  mutable absl::Mutex mutex_;
  std::set<std::string> inputs_;
  std::optional<TemporaryFolder> downloads_;
};

// Remembers the jobs whose runs are under way, and the one before those. Thread-safe.
class RecentJobs {
 public:
  std::shared_ptr<JobMemory> Of(const std::string& job);

 private:
  absl::Mutex mutex_;
  // The latest first.
  std::list<std::shared_ptr<JobMemory>> jobs_;
};

}  // namespace twinrun

#endif  // WORKER_JOB_MEMORY_H_
