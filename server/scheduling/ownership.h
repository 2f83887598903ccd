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

// The owner that `twinrun serve` is. Its jobs wait for it to come back.
inline constexpr std::string_view kServiceOwner = "service";

// A name for an embedded server, which tells its machine.
std::string NewOwner();

// Whether a lock shows if that owner lives.
bool IsOfThisMachine(std::string_view owner);

// How long ago the owner last gave a sign of life. Its file goes when it ends in good order.
absl::Duration Silence(const fs::path& home, std::string_view owner, absl::Time now);

class Ownership {
 public:
  // UNAVAILABLE while that owner lives.
  static absl::StatusOr<Ownership> Take(const fs::path& home, std::string_view owner);

  Ownership(Ownership&&) = default;
  ~Ownership();

  // It may be called often.
  void ShowLife(absl::Time now);

 private:
  Ownership(Fd lock, fs::path path) : lock_(std::move(lock)), path_(std::move(path)) {}

  Fd lock_;
  fs::path path_;
  absl::Time shown_ = absl::InfinitePast();
};

}  // namespace twinrun

#endif  // SERVER_SCHEDULING_OWNERSHIP_H_
