// Copies a home while servers go on using it.

#ifndef SERVER_STORAGE_BACKUP_H_
#define SERVER_STORAGE_BACKUP_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "platform/files.h"

namespace twinrun {

// Creates the folder `to`, whole or not at all, as a home with every job as it was at one moment.
// Runs that had not ended will start again there. Returns the number of jobs.
absl::StatusOr<int64_t> BackUp(const fs::path& home, const fs::path& to);

}  // namespace twinrun

#endif  // SERVER_STORAGE_BACKUP_H_
