#include "worker/run_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <set>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "platform/sha256.h"

namespace twinrun {
namespace {

using Entry = v1::SnapshotEntry;

constexpr size_t kChunksPerRequest = 1000;

// Hands out the snapshot's chunks in order, fetching a batch at a time.
class ChunkQueue {
 public:
  ChunkQueue(const v1::Snapshot& snapshot, ChunkFetcher fetch) : fetch_(fetch) {
    for (const Entry& entry : snapshot.entries()) {
      if (entry.kind() != Entry::KIND_FILE) continue;
      wanted_.insert(wanted_.end(), entry.chunks().begin(), entry.chunks().end());
    }
  }

  absl::StatusOr<std::string> Next() {
    if (fetched_.empty()) {
      ABSL_ASSIGN_OR_RETURN(
          std::vector<std::string> batch,
          fetch_({wanted_.begin(), wanted_.begin() + std::min(wanted_.size(), kChunksPerRequest)}));
      std::ranges::move(batch, std::back_inserter(fetched_));
    }
    if (fetched_.empty() || Sha256Hex(fetched_.front()) != wanted_.front()) {
      return absl::DataLossError(
          absl::StrCat("chunk ", wanted_.front(), " of the snapshot is damaged"));
    }
    std::string chunk = std::move(fetched_.front());
    fetched_.pop_front();
    wanted_.pop_front();
    return chunk;
  }

 private:
  ChunkFetcher fetch_;
  std::deque<std::string> wanted_;
  std::deque<std::string> fetched_;
};

absl::Status UnpackFile(const fs::path& path, const Entry& entry, ChunkQueue& chunks) {
  ABSL_ASSIGN_OR_RETURN(
      const Fd file, OpenFile(path, O_WRONLY | O_CREAT | O_EXCL, entry.executable() ? 0755 : 0644));
  int64_t size = 0;
  for (int i = 0; i < entry.chunks_size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const std::string chunk, chunks.Next());
    ABSL_RETURN_IF_ERROR(WriteAt(file, path, size, chunk));
    size += std::ssize(chunk);
  }
  const timespec modified = absl::ToTimespec(absl::FromUnixNanos(entry.modified_ns()));
  const timespec times[] = {modified, modified};
  return futimens(file.get(), times) == 0 ? absl::OkStatus() : FileError("set the time of", path);
}

absl::Status Link(const fs::path& target, const fs::path& path) {
  return symlink(target.c_str(), path.c_str()) == 0 ? absl::OkStatus()
                                                    : FileError("create the link", path);
}

absl::Status Unpack(const v1::Snapshot& snapshot, const std::string& subfolder, ChunkFetcher fetch,
                    RunFolder& run) {
  ChunkQueue chunks(snapshot, fetch);
  // Each entry must lie directly in a folder made here, so none can be written through a link.
  std::set<std::string> folders = {""};
  for (const Entry& entry : snapshot.entries()) {
    const fs::path relative = entry.path();
    const fs::path name = relative.filename();
    if (!folders.contains(relative.parent_path()) || name.empty() || name == "." || name == ".." ||
        absl::StrContains(entry.path(), '\0')) {
      return absl::InvalidArgumentError(
          absl::StrCat("the snapshot's path ", entry.path(), " is not inside it"));
    }
    const fs::path path = run.root / relative;
    if (entry.kind() == Entry::KIND_FOLDER) {
      if (mkdir(path.c_str(), 0755) != 0) return FileError("create the folder", path);
      folders.insert(entry.path());
    } else if (entry.kind() == Entry::KIND_FILE) {
      ABSL_RETURN_IF_ERROR(UnpackFile(path, entry, chunks));
    } else {
      ABSL_RETURN_IF_ERROR(Link(entry.link_target(), path));
      run.has_environment = run.has_environment || entry.kind() == Entry::KIND_ENVIRONMENT;
    }
  }
  if (folders.contains(subfolder)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the snapshot has no folder ", subfolder));
}

absl::Status LinkData(const v1::Job& job, const fs::path& data, const RunFolder& run) {
  std::error_code error;
  const fs::path target = OriginalPath(job, data);
  if (!fs::exists(target, error)) {
    return absl::NotFoundError(
        absl::StrCat("the data path ", target.string(), " does not exist on this worker"));
  }
  const fs::path path = (run.folder / data / "").lexically_normal().parent_path();
  // It is there already if it is absolute, or inside other data or a link.
  if (fs::exists(path, error)) return absl::OkStatus();
  if (!IsWithin(fs::weakly_canonical(path.parent_path(), error), run.top)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the data path ", data.string(), " cannot be linked"));
  }
  ABSL_RETURN_IF_ERROR(MakeFolders(path.parent_path()));
  return Link(target, path);
}

// The last names of the original root's path: its own, and one for each level that data lies above.
fs::path RootBelowTop(const v1::Job& job) {
  int64_t levels = 1;
  for (const std::string& data : job.spec().data()) {
    const fs::path path = (fs::path(job.source().subfolder()) / data).lexically_normal();
    levels = std::max<int64_t>(levels, 1 + std::count(path.begin(), path.end(), ".."));
  }
  fs::path below;
  fs::path origin = fs::path(job.source().origin()).lexically_normal();
  for (; levels > 0; --levels, origin = origin.parent_path()) {
    const fs::path name =
        origin.filename().empty() || origin.filename() == ".." ? "job" : origin.filename();
    below = below.empty() ? name : name / below;
  }
  return below;
}

}  // namespace

absl::StatusOr<RunFolder> MakeRunFolder(const fs::path& top, const v1::Job& job,
                                        const v1::Snapshot& snapshot, ChunkFetcher fetch) {
  const std::string& subfolder = job.source().subfolder();
  RunFolder run = {.top = top, .root = top / RootBelowTop(job), .folder = {}};
  run.folder = subfolder.empty() ? run.root : run.root / subfolder;
  ABSL_RETURN_IF_ERROR(MakeFolders(run.root));
  ABSL_RETURN_IF_ERROR(Unpack(snapshot, subfolder, fetch, run));
  // Sorted, so that a folder is linked before anything inside it.
  for (const std::string& data : std::set(job.spec().data().begin(), job.spec().data().end())) {
    ABSL_RETURN_IF_ERROR(LinkData(job, data, run));
  }
  return run;
}

fs::path OriginalPath(const v1::Job& job, const fs::path& path) {
  return (fs::path(job.source().origin()) / job.source().subfolder() / path).lexically_normal();
}

std::string CodeSha256(const v1::Snapshot& snapshot) {
  Sha256 digest;
  for (const Entry& entry : snapshot.entries()) {
    if (entry.kind() != Entry::KIND_FILE && entry.kind() != Entry::KIND_LINK) continue;
    digest.AddField(entry.path())
        .AddField(entry.link_target())
        .AddField(absl::StrCat(entry.chunks_size()));
    for (const std::string& chunk : entry.chunks()) digest.Add(chunk);
  }
  return digest.Hex();
}

std::string FindPathLeftOut(std::string_view text, const v1::Job& job, const RunFolder& run) {
  if (job.source().origin().empty()) return "";
  std::error_code error;
  for (const char* separators : {"'\"\n", "'\"\n :,"}) {
    for (const std::string_view word :
         absl::StrSplit(text, absl::ByAnyChar(separators), absl::SkipEmpty())) {
      const fs::path path = (run.folder / word).lexically_normal();
      if (word.starts_with('/') && !IsWithin(path, run.top.parent_path())) continue;
      // The topmost part that is missing, since its other contents are likely to be wanted too.
      fs::path relative;
      for (const fs::path& part : path.lexically_relative(run.folder)) {
        relative /= part;
        if (fs::exists(run.folder / relative, error)) continue;
        if (fs::exists(OriginalPath(job, relative), error)) return relative;
        break;
      }
    }
  }
  return "";
}

}  // namespace twinrun
