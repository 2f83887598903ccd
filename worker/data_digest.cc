#include "worker/data_digest.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "platform/sha256.h"

namespace twinrun {
namespace {

constexpr size_t kPieceSize = size_t{1} << 20;
constexpr size_t kHexLength = 64;
// A file can change again within the tick of its file system's clock, and keep the same times.
constexpr absl::Duration kTooFreshToCache = absl::Seconds(2);

class Walk {
 public:
  // The cache has a line for each file: its identity and times, a space, and its SHA-256.
  Walk(std::string_view cache, absl::FunctionRef<bool()> wanted) : wanted_(wanted) {
    for (const std::string_view line : absl::StrSplit(cache, '\n')) {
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
    } else {
      ABSL_ASSIGN_OR_RETURN(sha256, Read(path));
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

  const std::string& cache() const { return cache_; }

 private:
  absl::StatusOr<std::string> Read(const fs::path& path) {
    ABSL_ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY));
    Sha256 digest;
    for (int64_t offset = 0; wanted_(); offset += kPieceSize) {
      ABSL_ASSIGN_OR_RETURN(const std::string piece, ReadAt(file, path, offset, kPieceSize));
      digest.Add(piece);
      if (piece.size() < kPieceSize) return digest.Hex();
    }
    return absl::CancelledError("the run is no longer wanted");
  }

  absl::FunctionRef<bool()> wanted_;
  absl::flat_hash_map<std::string_view, std::string_view> known_;
  std::set<std::pair<dev_t, ino_t>> seen_;
  std::string cache_;
};

}  // namespace

absl::StatusOr<std::string> DataSha256(const fs::path& data, const fs::path& cache_folder,
                                       absl::FunctionRef<bool()> wanted) {
  struct stat file = {};
  if (stat(data.c_str(), &file) != 0) return FileError("read", data);
  const fs::path cache_path = cache_folder / Sha256Hex(data.string());
  const std::string cache = ReadFile(cache_path).value_or("");
  Walk walk(cache, wanted);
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
  // Without the cache the next run is only slower.
  if (walk.cache() != cache && MakeFolders(cache_folder).ok())
    WriteFile(cache_path, walk.cache()).IgnoreError();
  return sha256;
}

}  // namespace twinrun
