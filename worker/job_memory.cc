#include "worker/job_memory.h"

#include <algorithm>

#include "worker/workspace/downloads.h"

namespace twinrun {

std::set<std::string> JobMemory::inputs() const {
  const absl::MutexLock lock(mutex_);
  return inputs_;
}

void JobMemory::AddInputs(const std::set<std::string>& inputs) {
  constexpr size_t kMost = 100'000;
  const absl::MutexLock lock(mutex_);
  for (auto path = inputs.begin(); path != inputs.end() && inputs_.size() < kMost; ++path)
    inputs_.insert(*path);
}

void JobMemory::KeepDownloads(const fs::path& own, const fs::path& parent) {
  const absl::MutexLock lock(mutex_);
  for (const fs::path& path : FindDownloads(own)) {
    if (!downloads_) {
      absl::StatusOr<TemporaryFolder> made = TemporaryFolder::In(parent, "twinrun-downloads-");
      if (!made.ok()) return;
      downloads_.emplace(*std::move(made));
    }
    KeepDownload(path, downloads_->path() / path.lexically_relative(own));
  }
}

void JobMemory::ProvideDownloads(const fs::path& own) const {
  const absl::MutexLock lock(mutex_);
  if (downloads_) twinrun::ProvideDownloads(downloads_->path(), own);
}

std::shared_ptr<JobMemory> RecentJobs::Of(const std::string& job) {
  const absl::MutexLock lock(mutex_);
  const auto known = std::ranges::find(jobs_, job, &JobMemory::job);
  const auto found = known == jobs_.end() ? std::make_shared<JobMemory>(job) : *known;
  jobs_.remove(found);
  int idle = 0;
  jobs_.remove_if([&](const auto& memory) { return memory.use_count() == 1 && ++idle > 1; });
  return jobs_.emplace_front(found);
}

}  // namespace twinrun
