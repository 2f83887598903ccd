#include "server/ownership.h"

#include <unistd.h>

#include "absl/status/status_macros.h"

namespace twinrun {

absl::StatusOr<Ownership> Ownership::Take(const fs::path& home, std::string_view owner) {
  fs::path path = home / "owners" / owner;
  ABSL_RETURN_IF_ERROR(MakeFolders(path.parent_path()));
  ABSL_ASSIGN_OR_RETURN(Fd lock, TryLock(path));
  return Ownership(std::move(lock), std::move(path));
}

Ownership::~Ownership() {
  // The service's file stays: were it removed, two servers could each lock a file of that name.
  if (lock_.get() >= 0 && path_.filename() != kServiceOwner) unlink(path_.c_str());
}

}  // namespace twinrun
