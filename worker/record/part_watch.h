// Readies a spool for its command, follows the command as it runs, and seals its part.

#ifndef WORKER_RECORD_PART_WATCH_H_
#define WORKER_RECORD_PART_WATCH_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "platform/clock.h"
#include "platform/secrets.h"
#include "twinrun/v1/snapshot.pb.h"
#include "worker/output/run_output.h"
#include "worker/probe/host_logs.h"
#include "worker/probe/probe_notes.h"
#include "worker/process/process.h"
#include "worker/record/loaded_files.h"
#include "worker/record/spool.h"
#include "worker/record/written_files.h"

namespace twinrun {

// The spool's state must have its spec, source and plan. `library` is as in Attachment. Returns the
// variables to set in the command's environment.
absl::StatusOr<Environment> PreparePart(Spool& spool, const v1::Snapshot& snapshot,
                                        const fs::path& library);

// It needs nothing but the spool, so it can also take over a part whose own twinrun was killed.
// The spool must outlive it. Not thread-safe.
class PartWatch {
 public:
  // `secrets` are those of the command's words, which the spool does not have.
  PartWatch(Spool& spool, Secrets secrets);

  // Catches up with what the command has done.
  void Look();
  // Whether it is known which record the part belongs to. That is so from its first step on.
  bool is_placed() const { return is_placed_; }

  // Call this once the command has ended. `status` is as `wait` gives it, if that was seen.
  // `is_late` says that nothing has followed the command to its end.
  absl::Status Seal(std::optional<int> status, bool is_late);

  RunOutput& output() { return output_; }

 private:
  void CatchUp();
  void ReadFileLog();
  void Take(preload::FileEvent event, const std::string& detail, const fs::path& path);
  void DigestInputs(const v1::Snapshot& snapshot);

  Spool& spool_;
  Secrets secrets_;
  v1::RunOutcome outcome_;
  ProbeNotes notes_;
  RunOutput output_;
  WrittenFiles written_;
  LoadedFiles loaded_;
  HostLogs file_log_;
  bool is_placed_ = false;
  bool is_unsaved_ = false;
  const absl::Duration start_ = SteadyTime();
  absl::Duration last_chores_;
};

}  // namespace twinrun

#endif  // WORKER_RECORD_PART_WATCH_H_
