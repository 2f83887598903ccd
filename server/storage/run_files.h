// The traces, journals and logs of runs, as files under jobs/JOB/RUN.ATTEMPT/ in the server's home.

#ifndef SERVER_STORAGE_RUN_FILES_H_
#define SERVER_STORAGE_RUN_FILES_H_

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "platform/files.h"
#include "twinrun/v1/run.pb.h"

namespace twinrun {

// Each method is about the run's present attempt. Thread-safe.
class RunFiles {
 public:
  struct Limits {
    // The most bytes in one trace.
    int64_t trace = std::numeric_limits<int64_t>::max();
    // The bytes to leave free on the disk.
    int64_t reserve = 0;
  };

  explicit RunFiles(const fs::path& home) : home_(home) {}
  RunFiles(const fs::path& home, const Limits& limits) : home_(home), limits_(limits) {}

  absl::StatusOr<int64_t> FreeBytes() const;
  // RESOURCE_EXHAUSTED if that much more would eat into the reserve.
  absl::Status CheckRoom(int64_t bytes = 0) const;

  // The bytes are on disk when this returns OK. Those that the file already has are left as they
  // are, so a repeated call does nothing. OUT_OF_RANGE if the file would pass its limit.
  absl::Status Append(const v1::Run& run, std::string_view name, int64_t offset,
                      std::string_view bytes) const;

  // Returns "" if there is no such file yet. A negative offset counts from the file's end.
  absl::StatusOr<std::string> Read(const v1::Run& run, std::string_view name, int64_t offset,
                                   size_t limit) const;

  // Returns the paths of the run's files that have the suffix, sorted by name.
  std::vector<std::string> List(const v1::Run& run, std::string_view suffix) const;

  // Removes the weights that any attempt at the job's runs has sent for the other side of a diff.
  void RemoveWeights(const std::string& job) const;
  // Removes what the run's nodes have sent for each other.
  void RemoveSharedFiles(const v1::Run& run) const;

  fs::path Folder(const v1::Run& run) const;
  // Returns the folder that holds a subfolder for each job, named by its id.
  fs::path Jobs() const { return home_ / "jobs"; }

 private:
  fs::path home_;
  Limits limits_;
};

}  // namespace twinrun

#endif  // SERVER_STORAGE_RUN_FILES_H_
