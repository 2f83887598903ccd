#include "worker/workspace/unpack.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <deque>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "platform/crypto/sha256.h"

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

}  // namespace

bool IsInPlace(const Entry& entry) {
  return entry.kind() == Entry::KIND_IN_PLACE || entry.kind() == Entry::KIND_ENVIRONMENT;
}

absl::Status Unpack(const v1::Snapshot& snapshot, const std::string& subfolder, ChunkFetcher fetch,
                    const fs::path& root) {
  ChunkQueue chunks(snapshot, fetch);
  // Each entry must lie directly in a folder made here, so none can be written through a link.
  absl::flat_hash_set<std::string_view> folders = {""};
  for (const Entry& entry : snapshot.entries()) {
    const auto [parent, name] = SplitPath(entry.path());
    if (!folders.contains(parent) || entry.path().starts_with('/') || name.empty() || name == "." ||
        name == ".." || absl::StrContains(entry.path(), '\0')) {
      return absl::InvalidArgumentError(
          absl::StrCat("the snapshot's path ", entry.path(), " is not inside it"));
    }
    if (IsInPlace(entry)) continue;
    const fs::path path = root / entry.path();
    if (entry.kind() == Entry::KIND_FOLDER) {
      if (mkdir(path.c_str(), 0755) != 0) return FileError("create the folder", path);
      folders.insert(entry.path());
    } else if (entry.kind() == Entry::KIND_FILE) {
      ABSL_RETURN_IF_ERROR(UnpackFile(path, entry, chunks));
    } else {
      ABSL_RETURN_IF_ERROR(MakeLink(entry.link_target(), path));
    }
  }
  if (folders.contains(subfolder)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the snapshot has no folder ", subfolder));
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

}  // namespace twinrun
