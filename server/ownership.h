// Each job has one owner, the server that schedules it. An owner holds a file lock while it lives,
// which is how other servers on the same home tell that it has died.

#ifndef SERVER_OWNERSHIP_H_
#define SERVER_OWNERSHIP_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "platform/files.h"

namespace twinrun {

// The owner that `twinrun serve` is. Its jobs wait for it to come back.
inline constexpr std::string_view kServiceOwner = "service";

class Ownership {
 public:
  // UNAVAILABLE while that owner lives.
  static absl::StatusOr<Ownership> Take(const fs::path& home, std::string_view owner);

  Ownership(Ownership&&) = default;
  ~Ownership();

 private:
  Ownership(Fd lock, fs::path path) : lock_(std::move(lock)), path_(std::move(path)) {}

  Fd lock_;
  fs::path path_;
};

}  // namespace twinrun

#endif  // SERVER_OWNERSHIP_H_
