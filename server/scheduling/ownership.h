// Each job has one owner, the server that schedules it. An owner holds a file lock while it lives,
// which is how other servers on the same machine tell that it has died. On a cluster's file system
// a lock may not reach other machines, so an owner also touches its file as a sign of life.

#ifndef SERVER_SCHEDULING_OWNERSHIP_H_
#define SERVER_SCHEDULING_OWNERSHIP_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "platform/files.h"

namespace twinrun {

// The owner's name of `twinrun serve`. Its jobs are never interrupted, and wait for it to restart.
inline constexpr std::string_view kServiceOwner = "service";

// Returns a unique owner's name for an embedded server. The name identifies its machine.
std::string NewOwner();

// Whether the owner is on this machine, so that its lock shows reliably whether it is alive.
bool IsOfThisMachine(std::string_view owner);

// Returns the time since the owner last touched its file. That is infinite if the file is gone, as
// it is after a clean exit.
absl::Duration Silence(const fs::path& home, std::string_view owner, absl::Time now);

// Holds an owner's lock until it is destroyed. Not thread-safe.
class Ownership {
 public:
  // UNAVAILABLE while that owner lives.
  static absl::StatusOr<Ownership> Take(const fs::path& home, std::string_view owner);

  Ownership(Ownership&&) = default;
  ~Ownership();

  // Touches the owner's file, at most once in ten seconds, so it is cheap to call often.
  void ShowLife(absl::Time now);

 private:
  Ownership(Fd lock, fs::path path) : lock_(std::move(lock)), path_(std::move(path)) {}

  Fd lock_;
  fs::path path_;
  absl::Time shown_ = absl::InfinitePast();
};

}  // namespace twinrun

#endif  // SERVER_SCHEDULING_OWNERSHIP_H_
