#include "worker/inputs/data_digest.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "platform/crypto/file_sha256.h"
#include "platform/crypto/sha256.h"

namespace twinrun {
namespace {

constexpr size_t kHexLength = 64;
// A file can change again within the tick of its file system's clock, and keep the same times.
constexpr absl::Duration kTooFreshToCache = absl::Seconds(2);

class Walk {
 public:
  // The cache has a line for each file: its identity and times, a space, and its SHA-256.
  Walk(fs::path cache_path, absl::FunctionRef<bool()> wanted)
      : wanted_(wanted),
        cache_path_(std::move(cache_path)),
        old_cache_(ReadFile(cache_path_).value_or("")) {
    for (const std::string_view line : absl::StrSplit(old_cache_, '\n')) {
      const std::pair<std::string_view, std::string_view> entry = absl::StrSplit(line, ' ');
      if (entry.second.size() == kHexLength) known_.insert(entry);
    }
  }

  absl::StatusOr<std::string> File(const fs::path& path, const struct stat& file) {
    const absl::Time changed = absl::TimeFromTimespec(file.st_ctim);
    const std::string identity =
        absl::StrCat(file.st_ino, ":", file.st_size, ":", absl::ToUnixNanos(changed), ":",
                     absl::ToUnixNanos(absl::TimeFromTimespec(file.st_mtim)));
    const bool settled = absl::Now() - changed > kTooFreshToCache;
    std::string sha256;
    if (const auto known = known_.find(identity); known != known_.end()) {
      sha256 = known->second;
      known_.erase(known);
    } else {
      ABSL_ASSIGN_OR_RETURN(sha256, FileSha256(path, wanted_));
    }
    if (settled) absl::StrAppend(&cache_, identity, " ", sha256, "\n");
    return sha256;
  }

  absl::Status Folder(const fs::path& path, const std::string& prefix, Sha256& digest) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(path));
    for (const std::string& name : names) {
      struct stat file = {};
      if (stat((path / name).c_str(), &file) != 0) continue;  // A link to nothing.
      if (S_ISREG(file.st_mode)) {
        ABSL_ASSIGN_OR_RETURN(const std::string sha256, File(path / name, file));
        digest.AddField(prefix + name).Add(sha256);
      } else if (S_ISDIR(file.st_mode) && seen_.emplace(file.st_dev, file.st_ino).second) {
        ABSL_RETURN_IF_ERROR(Folder(path / name, absl::StrCat(prefix, name, "/"), digest));
      }
    }
    return absl::OkStatus();
  }

  // Saves the lines of the files that were asked for, and up to `others` more. A failure is
  // ignored, since it only makes the next run slower.
  void SaveCache(size_t others) {
    for (const auto& [identity, sha256] : known_ | std::views::take(others))
      absl::StrAppend(&cache_, identity, " ", sha256, "\n");
    if (cache_ != old_cache_ && MakeFolders(cache_path_.parent_path()).ok())
      WriteFile(cache_path_, cache_).IgnoreError();
  }

 private:
  absl::FunctionRef<bool()> wanted_;
  fs::path cache_path_;
  std::string old_cache_;
  absl::flat_hash_map<std::string_view, std::string_view> known_;
  std::set<std::pair<dev_t, ino_t>> seen_;
  std::string cache_;
};

// Returns each path's key. While there are more than `most` keys, folders replace their contents:
// first the deepest that hold too many by themselves, and then the deepest that hold several.
std::vector<std::string> KeysOf(const std::set<std::string>& paths, size_t most) {
  using Stems = absl::flat_hash_set<std::string_view>;
  std::vector<std::string_view> stems(paths.begin(), paths.end());
  const auto depth_of = [](std::string_view path) { return std::ranges::count(path, '/'); };
  for (const size_t too_many : {most + 1, size_t{2}}) {
    for (auto depth = depth_of(std::ranges::max(stems, {}, depth_of));
         depth > 0 && Stems(stems.begin(), stems.end()).size() > most; --depth) {
      const auto cut = [&](std::string_view stem) {
        while (depth_of(stem) >= depth) stem = SplitPath(stem).first;
        return stem;
      };
      absl::flat_hash_map<std::string_view, Stems> below;
      for (const std::string_view stem : stems) below[cut(stem)].insert(stem);
      for (std::string_view& stem : stems) {
        if (below[cut(stem)].size() >= too_many) stem = cut(stem);
      }
    }
  }
  std::vector<std::string> keys;
  for (const std::string& path : paths) {
    const std::string_view stem = stems[keys.size()];
    keys.push_back(stem == path ? path : absl::StrCat(stem, "/*"));
  }
  return keys;
}

}  // namespace

absl::StatusOr<std::string> DataSha256(const fs::path& data, const fs::path& cache_folder,
                                       absl::FunctionRef<bool()> wanted) {
  struct stat file = {};
  if (stat(data.c_str(), &file) != 0) return FileError("read", data);
  Walk walk(cache_folder / Sha256Hex(data.string()), wanted);
  std::string sha256;
  if (S_ISDIR(file.st_mode)) {
    Sha256 digest;
    ABSL_RETURN_IF_ERROR(walk.Folder(data, "", digest));
    sha256 = digest.Hex();
  } else if (S_ISREG(file.st_mode)) {
    ABSL_ASSIGN_OR_RETURN(sha256, walk.File(data, file));
  } else {
    return absl::InvalidArgumentError(data.string() + " is neither a file nor a folder");
  }
  walk.SaveCache(0);
  return sha256;
}

absl::StatusOr<std::map<std::string, ReadDigest>> DigestReads(const std::set<std::string>& paths,
                                                              const fs::path& cache_folder,
                                                              const std::string& cache_name,
                                                              absl::FunctionRef<bool()> wanted,
                                                              const ReadLimits& limits) {
  std::map<std::string, ReadDigest> digests;
  if (paths.empty()) return digests;
  Walk walk(cache_folder / Sha256Hex("read by " + cache_name), wanted);
  const std::vector<std::string> keys = KeysOf(paths, limits.named_files);
  std::map<std::string_view, Sha256> groups;
  ReadLimits left = limits;
  auto key = keys.begin();
  for (const std::string& path : paths) {
    ReadDigest& digest = digests[*key];
    struct stat file = {};
    absl::StatusOr<std::string> sha256 = absl::ResourceExhaustedError("");
    if (stat(path.c_str(), &file) == 0 && file.st_size <= left.bytes && left.files > 0) {
      left.bytes -= file.st_size;
      --left.files;
      sha256 = walk.File(path, file);
    }
    if (absl::IsCancelled(sha256.status())) return sha256.status();
    if (!sha256.ok()) ++digest.unread;
    digest.sha256 = sha256.value_or(Sha256Hex(
        absl::StrCat(file.st_size, " ", absl::ToUnixNanos(absl::TimeFromTimespec(file.st_mtim)))));
    if (*key != path) groups[*key].AddField(path.substr(key->size() - 1)).Add(digest.sha256);
    ++key;
  }
  for (auto& [name, group] : groups) digests[std::string(name)].sha256 = group.Hex();
  walk.SaveCache(limits.files);
  return digests;
}

}  // namespace twinrun
