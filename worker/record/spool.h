// The folder in which a part of a record is gathered, on the machine that runs it. The probe writes
// straight into it, so recording needs no server and no living twinrun.

#ifndef WORKER_RECORD_SPOOL_H_
#define WORKER_RECORD_SPOOL_H_

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "platform/files.h"
#include "twinrun/v1/part.pb.h"

namespace twinrun {

// It holds the folder's lock until it is destroyed. Not thread-safe.
class Spool {
 public:
  // Makes the spool of a command that is about to run in `folder`.
  static absl::StatusOr<Spool> Make(const fs::path& home, const fs::path& folder);
  // UNAVAILABLE while another process has it.
  static absl::StatusOr<Spool> Open(const fs::path& path);

  const fs::path& path() const { return path_; }
  fs::path home() const { return path_.parent_path().parent_path(); }
  v1::Spool& state() { return state_; }
  const v1::Spool& state() const { return state_; }
  bool is_sealed() const { return state_.outcome().end() != v1::RunOutcome::END_UNSPECIFIED; }
  // The part as a job of its own, which is what resolves its paths.
  v1::Job AsJob() const;

  absl::Status Save() const;
  // Gives up the room that Make set aside, so that a part can be sealed on a disk that has filled.
  void FreeReserve() const;
  // Tells other machines that the part is still being followed.
  void ShowLife() const;

  void SetProcess(pid_t pid);
  // For a command on another machine, this goes by how long the folder has been quiet.
  bool CommandHasEnded() const;
  // When anything last wrote to the folder's own files, in nanoseconds since 1970.
  int64_t LastActivity() const;

  // Call this once the server has the whole part. Only what a recheck needs stays.
  void MarkSent() const;

 private:
  Spool(fs::path path, Fd lock) : path_(std::move(path)), lock_(std::move(lock)) {}

  fs::path path_;
  Fd lock_;
  v1::Spool state_;
};

absl::StatusOr<v1::Spool> ReadSpool(const fs::path& path);
bool IsUnsent(const fs::path& spool);

// These list spools, oldest first: all of a home's, and the others of the same job's folder.
std::vector<fs::path> AllSpools(const fs::path& home);
std::vector<fs::path> SpoolsBeside(const Spool& spool);

}  // namespace twinrun

#endif  // WORKER_RECORD_SPOOL_H_
