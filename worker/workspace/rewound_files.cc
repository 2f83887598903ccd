#include "worker/workspace/rewound_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <set>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "platform/crypto/file_sha256.h"
#include "worker/workspace/layer.h"

namespace twinrun {
namespace {

// Returns where the run's own version of a real path goes, with its folder made. It is empty if the
// run can have none, as for a path outside the job's folder where there is no view.
fs::path OwnPlace(const v1::Job& job, const RunFolder& run, const fs::path& real) {
  if (run.has_view()) {
    return Layer(run.top, run.root).MakeFolders(real.parent_path()) ? run.Own(real) : fs::path();
  }
  const fs::path own = run.root / real.lexically_relative(OriginalRoot(job));
  const bool is_own = IsWithin(real.parent_path(), OriginalRoot(job)) &&
                      IsWithin(RealPath(own.parent_path()), run.top);
  return is_own && MakeFolders(own.parent_path()).ok() ? own : fs::path();
}

// In a view, a folder that is all stored shows nothing of the real one. A whiteout in such a folder
// would be listed as a file.
bool IsBehindOwnFolder(const RunFolder& run, fs::path real) {
  while (run.has_view() && (real = real.parent_path()).has_relative_path()) {
    if (lgetxattr(run.Own(real).c_str(), kOpaqueAttribute, nullptr, 0) > 0) return true;
  }
  return false;
}

absl::Status Check(const fs::path& path, const v1::GivenFile& file,
                   absl::FunctionRef<bool()> wanted) {
  const absl::StatusOr<std::string> sha256 = FileSha256(path, wanted);
  if (absl::IsCancelled(sha256.status())) return sha256.status();
  if (sha256.value_or("") == file.sha256() && sha256.ok()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the record needs ", file.source(), ", which ",
                   sha256.ok() ? "has changed" : "cannot be read"));
}

// The copy is what is checked, so the file cannot change between the check and its use.
absl::Status Give(const v1::Job& job, const v1::GivenFile& file, const fs::path& own,
                  absl::FunctionRef<bool()> wanted) {
  const fs::path from = OriginalPath(job, file.source());
  std::error_code error;
  // The part's own snapshot may hold the file, even if the script overwrote it at once.
  if (fs::is_regular_file(fs::symlink_status(own, error)) && Check(own, file, wanted).ok())
    return absl::OkStatus();
  if (!fs::is_regular_file(from, error))
    return absl::NotFoundError(
        absl::StrCat("the record needs ", file.source(), ", which is missing"));
  if (own.empty()) return Check(from, file, wanted);
  RemoveTree(own);
  if (!fs::copy_file(from, own, error))
    return absl::ErrnoToStatus(error.value(), "cannot copy " + from.string());
  const timespec modified = absl::ToTimespec(absl::FromUnixNanos(file.modified_ns()));
  const timespec times[] = {modified, modified};
  if (file.modified_ns() != 0) utimensat(AT_FDCWD, own.c_str(), times, 0);
  return Check(own, file, wanted);
}

}  // namespace

absl::Status RewindFiles(const v1::Assignment& assignment, const Workspace& workspace,
                         const fs::path& probe_folder, absl::FunctionRef<bool()> wanted) {
  const v1::Job& job = assignment.job();
  const v1::Rewind& rewind = assignment.plan().rewind();
  const RunFolder& run = workspace.run();
  const auto is_writable = [&](const fs::path& real) {
    return std::ranges::any_of(workspace.writable(), [&](const fs::path& path) {
      return (path != "/" && IsWithin(real, path)) || IsWithin(path, real);
    });
  };
  // What the part's folder held at its start was there, even if the script made it anew later.
  std::set<fs::path> listed;
  for (const v1::SnapshotEntry& entry : workspace.snapshot().entries()) {
    if (!rewind.hidden().empty()) listed.insert(OriginalRoot(job) / entry.path());
  }
  std::error_code ignored;
  for (const std::string& path : rewind.hidden()) {
    const fs::path real = OriginalPath(job, path);
    if (listed.contains(real) || is_writable(real) || IsWithin(OriginalRoot(job), real) ||
        IsBehindOwnFolder(run, real) || !fs::exists(fs::symlink_status(real, ignored)))
      continue;
    const fs::path own = OwnPlace(job, run, real);
    if (own.empty()) continue;
    RemoveTree(own);
    // Overlayfs takes this device for a file that has been removed.
    if (run.has_view()) mknod(own.c_str(), S_IFCHR, 0);
  }
  for (const v1::GivenFile& file : rewind.loaded()) {
    const fs::path real = OriginalPath(job, file.target());
    const bool can_replace = !is_writable(real) && !IsWithin(OriginalRoot(job), real);
    ABSL_RETURN_IF_ERROR(Give(job, file, can_replace ? OwnPlace(job, run, real) : "", wanted));
  }
  if (assignment.plan().skip_to() == 0) return absl::OkStatus();
  for (const v1::GivenFile& file : rewind.state()) {
    const fs::path folder = probe_folder / "snapshots";
    if (file.target().empty() || file.target().starts_with('.') ||
        !SplitPath(file.target()).first.empty() || file.target().starts_with('/'))
      return absl::InvalidArgumentError(absl::StrCat("'", file.target(), "' is no plain name"));
    ABSL_RETURN_IF_ERROR(MakeFolders(folder));
    ABSL_RETURN_IF_ERROR(Give(job, file, folder / file.target(), wanted));
  }
  return absl::OkStatus();
}

}  // namespace twinrun
