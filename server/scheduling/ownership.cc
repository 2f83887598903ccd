#include "server/scheduling/ownership.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "platform/crypto/random_id.h"
#include "platform/crypto/sha256.h"

namespace twinrun {

namespace {

// Returns digests of the host name and the boot id. A match of either means the same machine:
// containers share the boot id, and a machine that has restarted keeps its name.
std::array<std::string, 2> MachineMarks() {
  const auto mark = [](const char* path) {
    return Sha256Hex(ReadFile(path).value_or("")).substr(0, 12);
  };
  return {mark("/proc/sys/kernel/hostname"), mark("/proc/sys/kernel/random/boot_id")};
}

}  // namespace

std::string NewOwner() { return absl::StrCat(absl::StrJoin(MachineMarks(), "."), ".", RandomId()); }

bool IsOfThisMachine(std::string_view owner) {
  static const auto* const own = new std::array(MachineMarks());
  const std::vector<std::string_view> parts = absl::StrSplit(owner, '.');
  // Owners' names from the first release have no machine in them, and count as local.
  return parts.size() != 3 || parts[0] == (*own)[0] || parts[1] == (*own)[1];
}

absl::Duration Silence(const fs::path& home, std::string_view owner, absl::Time now) {
  struct stat file = {};
  if (stat((home / "owners" / owner).c_str(), &file) == 0)
    return now - absl::TimeFromTimespec(file.st_mtim);
  return errno == ENOENT ? absl::InfiniteDuration() : absl::ZeroDuration();
}

void Ownership::ShowLife(absl::Time now) {
  if (absl::AbsDuration(now - shown_) < absl::Seconds(10)) return;
  const timespec time = absl::ToTimespec(shown_ = now);
  const timespec times[] = {time, time};
  futimens(lock_.get(), times);
}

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
