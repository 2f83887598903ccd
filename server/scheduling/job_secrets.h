// Holds the secrets of open jobs for their workers. They never enter the database or a backup.

#ifndef SERVER_SCHEDULING_JOB_SECRETS_H_
#define SERVER_SCHEDULING_JOB_SECRETS_H_

#include <map>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "audit/job/secrets.h"
#include "platform/files.h"

namespace twinrun {

// Thread-safe.
class JobSecrets {
 public:
  // With a folder, each job's secrets are kept in a file there, so that they outlast a restart.
  // With an empty path, they are kept in memory.
  explicit JobSecrets(fs::path folder) : folder_(std::move(folder)) {}

  // They are on disk when this returns OK.
  absl::Status Put(const std::string& job, const SecretValues& values);
  SecretValues Get(const std::string& job);
  void Drop(const std::string& job);
  // Drops the secrets of jobs that have ended, which a killed server may have left on disk.
  void DropUnless(absl::FunctionRef<bool(const std::string& job)> is_open);

 private:
  fs::path folder_;
  absl::Mutex mutex_;
  std::map<std::string, SecretValues> held_;
};

}  // namespace twinrun

#endif  // SERVER_SCHEDULING_JOB_SECRETS_H_
