#include "server/scheduling/job_secrets.h"

#include <fcntl.h>
#include <unistd.h>

#include "absl/status/status_macros.h"

namespace twinrun {

absl::Status JobSecrets::Put(const std::string& job, const SecretValues& values) {
  Drop(job);
  if (values.empty()) return absl::OkStatus();
  if (folder_.empty()) {
    const absl::MutexLock lock(mutex_);
    held_[job] = values;
    return absl::OkStatus();
  }
  v1::RunPlan carrier;
  carrier.mutable_secrets()->insert(values.begin(), values.end());
  ABSL_RETURN_IF_ERROR(MakeFolders(folder_));
  ABSL_ASSIGN_OR_RETURN(const Fd file, OpenFile(folder_ / job, O_WRONLY | O_CREAT | O_EXCL));
  ABSL_RETURN_IF_ERROR(WriteAt(file, folder_ / job, 0, carrier.SerializeAsString()));
  if (fsync(file.get()) != 0) return FileError("sync", folder_ / job);
  ABSL_RETURN_IF_ERROR(SyncFolder(folder_));
  return SyncFolder(folder_.parent_path());
}

SecretValues JobSecrets::Get(const std::string& job) {
  if (folder_.empty()) {
    const absl::MutexLock lock(mutex_);
    return held_.contains(job) ? held_[job] : SecretValues();
  }
  v1::RunPlan carrier;
  if (!carrier.ParseFromString(ReadFile(folder_ / job).value_or(""))) return {};
  return {carrier.secrets().begin(), carrier.secrets().end()};
}

void JobSecrets::Drop(const std::string& job) {
  if (!folder_.empty()) unlink((folder_ / job).c_str());
  const absl::MutexLock lock(mutex_);
  held_.erase(job);
}

void JobSecrets::DropUnless(absl::FunctionRef<bool(const std::string&)> is_open) {
  if (folder_.empty()) return;
  for (const std::string& job : ListFolder(folder_).value_or(std::vector<std::string>())) {
    if (!is_open(job)) Drop(job);
  }
}

}  // namespace twinrun
