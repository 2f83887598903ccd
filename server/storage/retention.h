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

// Waits until no deletion or backup is under way in the home, and keeps others off while the
// result lives.
absl::StatusOr<Fd> HoldDeletions(const fs::path& home);

// Thread-safe, and safe beside other processes that use the home. Each deletion enters the log.
class Retention {
 public:
  Retention(Store& store, const fs::path& home, std::function<absl::Time()> now,
            std::optional<absl::Duration> keep)
      : store_(store), home_(home), now_(std::move(now)), keep_(keep) {}

  // As in twinrun.v1.AdminService.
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
