#include "worker/workspace/run_folder.h"

#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <map>
#include <set>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "worker/workspace/layer.h"
#include "worker/workspace/mirror.h"

namespace twinrun {
namespace {

using Entry = v1::SnapshotEntry;

// Without a view, these limit how much of what stays in place is copied for each run.
constexpr MirrorBudget kInPlace = {.entries = 20'000, .bytes = int64_t{1} << 30};
constexpr MirrorBudget kForEachFolder = {.entries = 2'000, .bytes = 16 << 20};
constexpr int kMostFolders = 50;
constexpr MirrorBudget kData = {.entries = 2'000, .bytes = 0};

fs::path WithoutLastSlash(const fs::path& path) {
  return (path / "").lexically_normal().parent_path();
}

// What the snapshot says of one of its folders.
struct Listing {
  absl::flat_hash_set<std::string_view> in_place;
  // Nothing at or below it stays in place, so the run need not see the real folder at all.
  bool is_all_stored = true;
};

// Returns a listing for each folder's path. The result points into `snapshot` and `data`.
std::map<std::string_view, Listing> ListingsOf(const v1::Snapshot& snapshot,
                                               const std::vector<std::string>& data) {
  std::map<std::string_view, Listing> listings = {{"", {}}};
  const auto keep_in_place = [&](std::string_view path) {
    // Data may lie below a folder that is left out, which then shows whole.
    while (!listings.contains(SplitPath(path).first)) path = SplitPath(path).first;
    listings[SplitPath(path).first].in_place.insert(SplitPath(path).second);
    do {
      path = SplitPath(path).first;
    } while (std::exchange(listings[path].is_all_stored, false));
  };
  for (const Entry& entry : snapshot.entries()) {
    if (entry.kind() == Entry::KIND_FOLDER) listings[entry.path()];
    if (IsInPlace(entry)) keep_in_place(entry.path());
  }
  for (const std::string& path : data) keep_in_place(path);
  return listings;
}

// Shows the run what stays in place, and hides what was left out or added after the snapshot.
absl::Status ShowInPlace(const v1::Job& job, const v1::Snapshot& snapshot, RunFolder& run) {
  std::vector<std::string> data;
  for (const std::string& path : job.spec().data()) {
    if (run.has_view() && IsWithin(OriginalPath(job, path), run.root))
      data.push_back(OriginalPath(job, path).lexically_relative(run.root));
  }
  Layer layer(run.top, run.root);
  MirrorBudget budget = kInPlace;
  int folders = 0;
  for (auto& [path, listing] : ListingsOf(snapshot, data)) {
    const fs::path own = run.Own(run.root) / path;
    const fs::path real = OriginalRoot(job) / path;
    if (listing.is_all_stored) {
      if (!run.has_view() || setxattr(own.c_str(), kOpaqueAttribute, "y", 1, 0) == 0) continue;
      return FileError("mark", own);
    }
    std::map<std::string, fs::file_type> mirrored;
    ForEachEntry(real, [&](std::string_view name, fs::file_type type) {
      const bool shows = listing.in_place.erase(name) > 0;
      if (!run.has_view()) {
        if (shows) mirrored.emplace(name, type);
      } else if (!shows) {
        // This whiteout is not made where the snapshot has something of that name.
        mknod((own / name).c_str(), S_IFCHR, 0);
      } else if (type == fs::file_type::directory) {
        layer.Prepare(real / name);
      }
    }).IgnoreError();
    for (const auto& [name, type] : mirrored) {
      // A dataset must not use up what a folder of outputs needs.
      if (type == fs::file_type::directory && ++folders <= kMostFolders) {
        budget = {std::max(budget.entries, kForEachFolder.entries),
                  std::max(budget.bytes, kForEachFolder.bytes)};
      }
      Mirror(real / name, own / name, budget);
    }
    for (const std::string_view name : listing.in_place)
      run.lacking.push_back(fs::path(path) / name);
  }
  return absl::OkStatus();
}

absl::Status ProvideData(const v1::Job& job, const fs::path& data, const RunFolder& run) {
  std::error_code error;
  const fs::path target = OriginalPath(job, data);
  if (!fs::exists(target, error)) {
    return absl::NotFoundError(
        absl::StrCat("the data path ", target.string(), " does not exist on this worker"));
  }
  const fs::path path = WithoutLastSlash(run.folder / data);
  // It is there already if it is absolute, or inside other data or a link.
  if (run.has_view() || fs::exists(fs::symlink_status(path, error))) return absl::OkStatus();
  if (!IsWithin(RealPath(path.parent_path()), run.top)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the data path ", data.string(), " cannot be linked"));
  }
  ABSL_RETURN_IF_ERROR(MakeFolders(path.parent_path()));
  MirrorBudget budget = kData;
  Mirror(RealPath(target), path, budget);
  return absl::OkStatus();
}

// Links the paths of allow_write into the copy, so that relative paths reach the real files.
void LinkWritable(const v1::Job& job, const RunFolder& run) {
  for (const std::string& given : job.spec().allow_write()) {
    const fs::path real = OriginalPath(job, given);
    const fs::path own = (run.root / real.lexically_relative(OriginalRoot(job))).lexically_normal();
    if (IsWithin(OriginalPath(job, "."), real) || !IsWithin(RealPath(own.parent_path()), run.top))
      continue;
    RemoveTree(own);
    if (MakeFolders(own.parent_path()).ok()) MakeLink(real, own).IgnoreError();
  }
}

// Returns where the root lies in the copy. It keeps enough of its parents for data at "../".
fs::path RootBelowTop(const v1::Job& job) {
  int64_t levels = 1;
  for (const std::string& data : job.spec().data()) {
    const fs::path path = (fs::path(job.source().subfolder()) / data).lexically_normal();
    levels = std::max<int64_t>(levels, 1 + std::count(path.begin(), path.end(), ".."));
  }
  fs::path below;
  for (fs::path origin = OriginalRoot(job); levels > 0; --levels, origin = origin.parent_path()) {
    const fs::path name = origin.filename().empty() ? "job" : origin.filename();
    below = below.empty() ? name : name / below;
  }
  return "files" / below;
}

}  // namespace

fs::path RunFolder::Own(const fs::path& path) const {
  return has_view() ? top / kLayerFolder / path.relative_path() : path;
}

absl::StatusOr<RunFolder> MakeRunFolder(Protection protection, const fs::path& top,
                                        const v1::Job& job, const v1::Snapshot& snapshot,
                                        ChunkFetcher fetch) {
  const std::string& subfolder = job.source().subfolder();
  RunFolder run = {.protection = protection, .top = top};
  run.root = run.has_view() ? OriginalRoot(job) : top / RootBelowTop(job);
  run.folder = subfolder.empty() ? run.root : run.root / subfolder;
  run.has_environment =
      std::ranges::count(snapshot.entries(), Entry::KIND_ENVIRONMENT, &Entry::kind) > 0;
  if (run.has_view()) Layer(top, run.root).MakeFolders(run.root);
  ABSL_RETURN_IF_ERROR(MakeFolders(run.Own(run.root)));
  ABSL_RETURN_IF_ERROR(Unpack(snapshot, subfolder, fetch, run.Own(run.root)));
  ABSL_RETURN_IF_ERROR(ShowInPlace(job, snapshot, run));
  // The paths are sorted, so that a folder is linked before anything inside it.
  for (const std::string& data : std::set(job.spec().data().begin(), job.spec().data().end())) {
    ABSL_RETURN_IF_ERROR(ProvideData(job, data, run));
  }
  if (!run.has_view()) LinkWritable(job, run);
  return run;
}

fs::path OriginalRoot(const v1::Job& job) {
  const std::string& origin = job.source().origin();
  return origin.empty() ? "/tmp/twinrun-job" : RealPath("/" / fs::path(origin));
}

fs::path OriginalPath(const v1::Job& job, const fs::path& path) {
  return WithoutLastSlash(OriginalRoot(job) / job.source().subfolder() / path);
}

std::vector<fs::path> WritablePaths(const v1::Job& job) {
  std::vector<fs::path> paths;
  for (const std::string& path : job.spec().allow_write())
    paths.push_back(RealPath(OriginalPath(job, path)));
  // A folder comes before what it holds.
  std::ranges::sort(paths);
  return paths;
}

std::string FindPathLeftOut(std::string_view text, const v1::Job& job, const RunFolder& run,
                            const fs::path& seen) {
  if (job.source().origin().empty()) return "";
  std::error_code error;
  for (const char* separators : {"'\"\n", "'\"\n :,"}) {
    for (const std::string_view word :
         absl::StrSplit(text, absl::ByAnyChar(separators), absl::SkipEmpty())) {
      const fs::path path = (run.folder / word).lexically_normal();
      if (word.starts_with('/') && !run.has_view() && !IsWithin(path, run.top.parent_path()))
        continue;
      // Report the topmost part that is missing, since its other contents are probably wanted too.
      fs::path relative;
      for (const fs::path& part : path.lexically_relative(run.folder)) {
        relative /= part;
        if (fs::exists(seen / (run.folder / relative).relative_path(), error)) continue;
        if (fs::exists(OriginalPath(job, relative), error)) return relative;
        break;
      }
    }
  }
  return "";
}

}  // namespace twinrun
