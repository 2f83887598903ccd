#include "client/snapshot/snapshot.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/snapshot/git.h"
#include "client/snapshot/listing.h"
#include "platform/crypto/sha256.h"
#include "platform/limits.h"
#include "platform/net/rpc.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using Entry = v1::SnapshotEntry;

constexpr size_t kChunkBytes = kMaxChunkBytes;

// Validates and normalizes the spec's data paths, and returns them as absolute paths.
absl::StatusOr<std::set<fs::path>> CheckData(const fs::path& root, const fs::path& folder,
                                             v1::JobSpec& spec) {
  std::set<fs::path> paths;
  for (std::string& data : *spec.mutable_data()) {
    const fs::path path = (folder / data / "").lexically_normal().parent_path();
    std::error_code ignored;
    if (!fs::exists(path, ignored))
      return absl::NotFoundError(absl::StrCat("the data path ", data, " does not exist"));
    if (IsWithin(folder, path)) {
      return absl::InvalidArgumentError(
          absl::StrCat("the data path ", data,
                       " holds the job's own folder. Name the data inside it, or use --root."));
    }
    const bool relative = fs::path(data).is_relative() || IsWithin(path, root);
    data = relative ? path.lexically_relative(folder) : path;
    paths.insert(path);
  }
  return paths;
}

}  // namespace

absl::Status SendMissingChunks(Client& client, const v1::PutChunksRequest& chunks) {
  v1::FindMissingChunksRequest question;
  for (const v1::Chunk& chunk : chunks.chunks()) question.add_sha256(chunk.sha256());
  ABSL_ASSIGN_OR_RETURN(const auto answer, client.FindMissingChunks(question));
  std::set<std::string_view> missing(answer.sha256().begin(), answer.sha256().end());
  v1::PutChunksRequest request;
  for (const v1::Chunk& chunk : chunks.chunks()) {
    if (missing.erase(chunk.sha256()) > 0) *request.add_chunks() = chunk;
  }
  return request.chunks().empty() ? absl::OkStatus() : client.PutChunks(request);
}

absl::Status ReadContents(const fs::path& root, v1::Snapshot& snapshot, ChunkTaker take) {
  v1::PutChunksRequest batch;
  size_t batch_bytes = 0;
  for (Entry& entry : *snapshot.mutable_entries()) {
    if (entry.kind() != Entry::KIND_FILE) continue;
    const fs::path path = root / entry.path();
    const absl::StatusOr<Fd> file = OpenFile(path, O_RDONLY);
    if (!file.ok())
      return absl::Status(file.status().code(),
                          absl::StrCat(file.status().message(), ". Leave it out with --exclude."));
    for (int64_t offset = 0;; offset += kChunkBytes) {
      ABSL_ASSIGN_OR_RETURN(std::string data, ReadAt(*file, path, offset, kChunkBytes));
      const size_t size = data.size();
      if (size == 0) break;
      v1::Chunk& chunk = *batch.add_chunks();
      chunk.set_sha256(Sha256Hex(data));
      entry.add_chunks(chunk.sha256());
      data.shrink_to_fit();
      chunk.set_data(std::move(data));
      batch_bytes += size;
      if (batch_bytes >= kBatchSize) {
        ABSL_RETURN_IF_ERROR(take(std::exchange(batch, {})));
        batch_bytes = 0;
      }
      if (size < kChunkBytes) break;
    }
  }
  return batch.chunks().empty() ? absl::OkStatus() : take(batch);
}

absl::StatusOr<TakenSnapshot> TakeSnapshot(const fs::path& given_folder,
                                           const std::vector<fs::path>& own, bool is_local,
                                           v1::JobSpec& spec, ChunkTaker take) {
  std::error_code error;
  const fs::path folder = fs::canonical(given_folder, error);
  const fs::path root = fs::canonical(folder / spec.root(), error);
  if (error || !IsWithin(folder, root)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the root ", spec.root(), " is not a folder above ", folder.string(), ". Try --root .."));
  }
  if (ValidUtf8(folder.string()) != folder.string()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the path ", folder.string(), " is not UTF-8. Rename the folder."));
  }
  ABSL_ASSIGN_OR_RETURN(std::set<fs::path> left_out, CheckData(root, folder, spec));
  for (const fs::path& path : own)
    left_out.insert(fs::weakly_canonical(fs::absolute(path, error), error));
  ListingRules rules = {.root = root, .folder = folder, .left_out = left_out, .is_local = is_local};
  rules.patterns.Add(ReadFile(root / ".twinrunignore").value_or(""));
  for (const std::string& pattern : spec.exclude()) rules.patterns.Add(pattern);

  ABSL_ASSIGN_OR_RETURN(v1::Snapshot snapshot, ListSnapshot(rules));
  ABSL_RETURN_IF_ERROR(ReadContents(root, snapshot, take));
  v1::Source source;
  for (char** variable = environ; !is_local && *variable != nullptr; ++variable) {
    const std::string_view text = *variable;
    source.add_variables(ValidUtf8(text.substr(0, text.find('='))));
  }
  source.set_origin(root.string());
  if (folder != root) source.set_subfolder(folder.lexically_relative(root).string());
  source.set_git_commit(GitCommit(folder));
  return TakenSnapshot{std::move(snapshot), std::move(source)};
}

absl::StatusOr<v1::Source> SendSnapshot(Client& client, const fs::path& folder,
                                        const std::vector<fs::path>& own, bool is_local,
                                        v1::JobSpec& spec) {
  const auto send = [&](const v1::PutChunksRequest& chunks) {
    return SendMissingChunks(client, chunks);
  };
  ABSL_ASSIGN_OR_RETURN(TakenSnapshot taken, TakeSnapshot(folder, own, is_local, spec, send));
  ABSL_ASSIGN_OR_RETURN(*taken.source.mutable_snapshot(), client.PutSnapshot(taken.snapshot));
  return taken.source;
}

}  // namespace twinrun
