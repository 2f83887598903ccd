#include "worker/job_memory.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "worker/workspace/downloads.h"
#include "worker/workspace/real_writes.h"

namespace twinrun {
namespace {

// These are in the probe's folder. A snapshot is named by its step, and needs the list of calls.
constexpr char kSnapshotsFolder[] = "snapshots";
constexpr char kCallsFile[] = "calls";
constexpr char kValuesFolder[] = "values";
constexpr int kMostIdleJobs = 3;

}  // namespace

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

void JobMemory::KeepProbeFiles(const v1::RunPlan& plan, const fs::path& folder,
                               const std::vector<fs::path>& writable) {
  const bool is_unsafe =
      plan.keep_snapshots() && WroteRealFiles(folder / kSnapshotsFolder, writable);
  const absl::MutexLock lock(mutex_);
  if (is_unsafe) {
    snapshots_ = KeptFiles();
  } else if (plan.keep_snapshots()) {
    snapshots_.Keep(folder / kSnapshotsFolder);
  }
  if (plan.gives_values()) values_.Keep(folder / kValuesFolder);
}

void JobMemory::ProvideProbeFiles(const v1::RunPlan& plan, const fs::path& folder) const {
  const absl::MutexLock lock(mutex_);
  int64_t latest = 0;
  for (const std::string& name : snapshots_.names()) {
    if (int64_t step = 0; absl::SimpleAtoi(name, &step) && step < plan.skip_to())
      latest = std::max(latest, step);
  }
  if (latest > 0) snapshots_.Provide({kCallsFile, absl::StrCat(latest)}, folder / kSnapshotsFolder);
  if (!plan.gives_values() &&
      std::ranges::count(plan.pins(), v1::Pin::KIND_SAME_VALUE, &v1::Pin::kind) > 0)
    values_.Provide(values_.names(), folder / kValuesFolder);
}

std::vector<std::string> RecentJobs::ids() {
  const absl::MutexLock lock(mutex_);
  std::vector<std::string> ids;
  std::ranges::transform(jobs_, std::back_inserter(ids), &JobMemory::job);
  return ids;
}

void RecentJobs::Forget(const std::string& job) {
  const absl::MutexLock lock(mutex_);
  jobs_.remove_if([&](const auto& memory) { return memory->job() == job; });
}

std::shared_ptr<JobMemory> RecentJobs::Of(const std::string& job) {
  const absl::MutexLock lock(mutex_);
  const auto known = std::ranges::find(jobs_, job, &JobMemory::job);
  const auto found = known == jobs_.end() ? std::make_shared<JobMemory>(job) : *known;
  jobs_.remove(found);
  int idle = 0;
  jobs_.remove_if(
      [&](const auto& memory) { return memory.use_count() == 1 && ++idle > kMostIdleJobs; });
  return jobs_.emplace_front(found);
}

}  // namespace twinrun
