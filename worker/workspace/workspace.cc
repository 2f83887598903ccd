#include "worker/workspace/workspace.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "platform/crypto/sha256.h"
#include "re2/re2.h"
#include "worker/workspace/caches.h"
#include "worker/workspace/layer.h"

namespace twinrun {
namespace {

fs::file_time_type TimeOf(const fs::path& path) {
  std::error_code missing;
  return fs::last_write_time(path, missing);
}

// Copies `own` over `real` atomically, or removes `real` if `own` is an overlayfs whiteout.
absl::Status Replace(const fs::path& own, const fs::path& real) {
  std::error_code error;
  if (fs::is_character_file(fs::symlink_status(own, error))) {
    fs::remove(real, error);
  } else {
    fs::create_directories(real.parent_path(), error);
    ABSL_ASSIGN_OR_RETURN(const TemporaryFolder beside,
                          TemporaryFolder::In(real.parent_path(), ".twinrun-"));
    const fs::path copy = beside.path() / "new";
    fs::copy(own, copy, fs::copy_options::recursive | fs::copy_options::copy_symlinks, error);
    if (!error) fs::rename(copy, real, error);
  }
  return error ? absl::ErrnoToStatus(error.value(), "cannot write " + real.string())
               : absl::OkStatus();
}

// The absolute paths that the job's code and settings spell out.
std::set<std::string> PathsInSource(const v1::Snapshot& snapshot, const fs::path& root) {
  constexpr size_t kMostPaths = 500;
  constexpr size_t kMostRead = 256 << 10;
  static const RE2 is_text(R"(\.(?:py|sh|ya?ml|json|toml|cfg|ini)$)", RE2::Latin1);
  static const RE2 absolute(R"([\s"'=]((?:/[\w.@+-]+)+))", RE2::Latin1);
  std::set<std::string> paths;
  for (const v1::SnapshotEntry& entry : snapshot.entries()) {
    if (entry.kind() != v1::SnapshotEntry::KIND_FILE || !RE2::PartialMatch(entry.path(), is_text))
      continue;
    const std::string text = ReadFile(root / entry.path(), 0, kMostRead).value_or("");
    std::string_view rest = text;
    for (std::string path;
         paths.size() < kMostPaths && RE2::FindAndConsume(&rest, absolute, &path);)
      paths.insert(path);
  }
  return paths;
}

}  // namespace

Workspace::Workspace(const v1::Job& job, Protection protection, TemporaryFolder top,
                     TemporaryFolder scratch)
    : job_(job),
      top_(std::move(top)),
      scratch_(std::move(scratch)),
      run_{.protection = protection, .top = top_.path()},
      writable_(WritablePaths(job)) {}

absl::StatusOr<std::unique_ptr<Workspace>> Workspace::Make(Site site, const v1::Job& job,
                                                           bool has_slurm_tasks) {
  if (has_slurm_tasks) site = {site.shared_protection, site.shared_folder};
  const bool is_waived = std::ranges::count(WritablePaths(job), fs::path("/")) > 0;
  if (site.protection == Protection::kNone && !is_waived) {
    return absl::FailedPreconditionError(
        "this system gives twinrun no way to protect your files: it allows no user namespace, no "
        "ptrace with seccomp, and no Landlock. Allow one of those, or pass --allow-write / to run "
        "unprotected");
  }
  // The name comes from the job, so that its successive runs get the same paths without a view.
  const std::string name = Sha256Hex(
      absl::StrCat(job.id(), " ", job.create_time().seconds(), job.create_time().nanos()));
  const std::string prefix = absl::StrCat("twinrun-", name.substr(0, 8));
  ABSL_ASSIGN_OR_RETURN(TemporaryFolder top, TemporaryFolder::Numbered(site.folder, prefix + "r"));
  const fs::path parent = has_slurm_tasks ? site.folder : TemporaryFolder::ShortParent();
  ABSL_ASSIGN_OR_RETURN(TemporaryFolder scratch, TemporaryFolder::Numbered(parent, prefix + "-"));
  std::unique_ptr<Workspace> made(new Workspace(
      job, is_waived ? Protection::kNone : site.protection, std::move(top), std::move(scratch)));
  made->has_slurm_tasks_ = has_slurm_tasks;
  return made;
}

absl::Status Workspace::Fill(v1::Snapshot snapshot, ChunkFetcher fetch) {
  snapshot_ = std::move(snapshot);
  ABSL_ASSIGN_OR_RETURN(run_, MakeRunFolder(run_.protection, top_.path(), job_, snapshot_, fetch));
  return absl::OkStatus();
}

void Workspace::Ready(const std::vector<std::string>& command,
                      std::map<std::string, std::string>& environment) {
  std::error_code ignored;
  if (!run_.has_view()) {
    MirrorCaches(DownloadsFolder(), writable_, environment);
    environment["TMPDIR"] = scratch() / "tmp";
    MakeFolders(environment["TMPDIR"]).IgnoreError();
    // Otherwise `uv run` would point the user's own environment at this copy of the project.
    if (run_.has_environment) environment["UV_NO_SYNC"] = "1";
    return;
  }
  if (environment["TMPDIR"].empty()) environment["TMPDIR"] = "/tmp";
  Layer layer(top_.path(), run_.root);
  for (const v1::SnapshotEntry& entry : snapshot_.entries()) {
    if (entry.kind() == v1::SnapshotEntry::KIND_LINK)
      layer.PrepareNamed(entry.link_target(), (run_.root / entry.path()).parent_path());
  }
  for (const std::string& path : job_.spec().data()) {
    const fs::path real = RealPath(OriginalPath(job_, path));
    if (fs::is_directory(real, ignored)) layer.Prepare(real);
  }
  for (const std::string& word : command) layer.PrepareNamed(word, run_.folder);
  for (const auto& [name, value] : environment) layer.PrepareNamed(value, run_.folder);
  if (geteuid() != 0) {
    for (const std::string& path : PathsInSource(snapshot_, run_.Own(run_.root)))
      layer.PrepareNamed(path, run_.folder);
  }
  layer.PrepareNamed("/tmp /var/tmp", run_.folder);
  for (const fs::path& path : writable_) {
    if (fs::is_directory(path, ignored)) continue;
    layer.PrepareNamed(path.native(), run_.folder);
    written_back_[path] = {TimeOf(path), TimeOf(run_.Own(path))};
  }
}

absl::Status Workspace::WriteBack() const {
  for (const auto& [path, times_before] : written_back_) {
    const fs::path own = run_.Own(path);
    std::error_code ignored;
    if (RealPath(own) != own || !fs::exists(own, ignored) ||
        std::ranges::count(times_before, TimeOf(own)) > 0) {
      continue;
    }
    ABSL_RETURN_IF_ERROR(Replace(own, path));
  }
  return absl::OkStatus();
}

}  // namespace twinrun
