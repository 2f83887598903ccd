// Deletes jobs, and removes what no job needs.

#ifndef SERVER_STORAGE_RETENTION_H_
#define SERVER_STORAGE_RETENTION_H_

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/storage/run_files.h"
#include "server/storage/store.h"
#include "twinrun/v1/admin_service.pb.h"

namespace twinrun {

// Takes the lock that deletions and backups of a home share, until the descriptor is closed.
// FAILED_PRECONDITION if it is not free within 30 seconds.
absl::StatusOr<Fd> HoldDeletions(const fs::path& home);

// Thread-safe, and safe while other processes use the home. Deletions enter the audit log. If one
// fails midway, a later CollectGarbage removes what it left.
class Retention {
 public:
  Retention(Store& store, const fs::path& home, std::function<absl::Time()> now,
            std::optional<absl::Duration> keep)
      : store_(store), home_(home), now_(std::move(now)), keep_(keep) {}

  // These implement the RPCs of the same names in twinrun.v1.AdminService.
  absl::Status DeleteJob(const std::string& who, std::string_view job) const;
  absl::StatusOr<v1::CollectGarbageResponse> CollectGarbage(
      const std::string& who, const v1::CollectGarbageRequest& request) const;

 private:
  Store& store_;
  fs::path home_;
  std::function<absl::Time()> now_;
  std::optional<absl::Duration> keep_;
};

}  // namespace twinrun

#endif  // SERVER_STORAGE_RETENTION_H_
