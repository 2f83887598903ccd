#include "client/snapshot/snapshot.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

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

// Sends the chunks that the server lacks, and empties the batch.
absl::Status Flush(Client& client, std::map<std::string, std::string>& batch) {
  if (batch.empty()) return absl::OkStatus();
  v1::FindMissingChunksRequest question;
  for (const auto& [sha256, data] : batch) question.add_sha256(sha256);
  ABSL_ASSIGN_OR_RETURN(const auto missing, client.FindMissingChunks(question));
  v1::PutChunksRequest request;
  for (const std::string& sha256 : missing.sha256()) {
    v1::Chunk& chunk = *request.add_chunks();
    chunk.set_sha256(sha256);
    chunk.set_data(std::move(batch[sha256]));
  }
  batch.clear();
  return request.chunks().empty() ? absl::OkStatus() : client.PutChunks(request);
}

absl::Status SendContents(Client& client, const fs::path& root, v1::Snapshot& snapshot) {
  std::map<std::string, std::string> batch;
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
      entry.add_chunks(Sha256Hex(data));
      data.shrink_to_fit();
      batch.emplace(*entry.chunks().rbegin(), std::move(data));
      batch_bytes += size;
      if (batch_bytes >= kBatchSize) {
        ABSL_RETURN_IF_ERROR(Flush(client, batch));
        batch_bytes = 0;
      }
      if (size < kChunkBytes) break;
    }
  }
  return Flush(client, batch);
}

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

absl::StatusOr<v1::Source> SendSnapshot(Client& client, const fs::path& given_folder,
                                        const std::vector<fs::path>& own, bool is_local,
                                        v1::JobSpec& spec) {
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
  ABSL_RETURN_IF_ERROR(SendContents(client, root, snapshot));
  v1::Source source;
  ABSL_ASSIGN_OR_RETURN(*source.mutable_snapshot(), client.PutSnapshot(snapshot));
  for (char** variable = environ; !is_local && *variable != nullptr; ++variable) {
    const std::string_view text = *variable;
    source.add_variables(ValidUtf8(text.substr(0, text.find('='))));
  }
  source.set_origin(root.string());
  if (folder != root) source.set_subfolder(folder.lexically_relative(root).string());
  source.set_git_commit(GitCommit(folder));
  return source;
}

}  // namespace twinrun
