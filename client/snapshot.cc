#include "client/snapshot.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <set>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "client/git_commit.h"
#include "client/ignore_rules.h"
#include "client/terminal.h"
#include "platform/limits.h"
#include "platform/rpc.h"
#include "platform/sha256.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using Entry = v1::SnapshotEntry;

constexpr size_t kChunkBytes = kMaxChunkBytes;
constexpr int64_t kWorthMentioning = int64_t{256} << 20;
constexpr char kWayOut[] =
    "Leave old outputs out with --exclude or in .twinrunignore, and name large inputs with --data.";

bool IsEnvironment(const fs::path& folder) {
  std::error_code ignored;
  return fs::exists(folder / "pyvenv.cfg", ignored) || fs::exists(folder / "conda-meta", ignored);
}

// Lists the files, and checks the limits before any is read.
class Lister {
 public:
  Lister(const fs::path& root, const fs::path& folder, IgnoreRules rules,
         std::set<fs::path> left_out)
      : root_(root), folder_(folder), rules_(std::move(rules)), left_out_(std::move(left_out)) {}

  absl::Status AddFolder(const std::string& prefix) {
    const absl::StatusOr<std::vector<std::string>> names = ListFolder(root_ / prefix);
    if (!names.ok())
      return absl::Status(names.status().code(),
                          absl::StrCat(names.status().message(), ". Leave it out with --exclude."));
    for (const std::string& name : *names) ABSL_RETURN_IF_ERROR(Add(prefix + name));
    return absl::OkStatus();
  }

  v1::Snapshot snapshot;

  void MentionSize() const {
    if (bytes_ < kWorthMentioning) return;
    const auto largest =
        std::ranges::max_element(by_top_, {}, [](const auto& top) { return top.second.first; });
    PrintNote(absl::StrCat("each run gets a copy of ", ShortSize(bytes_), ", mostly ",
                           largest->first, ". ", kWayOut));
  }

 private:
  absl::Status Add(const std::string& relative) {
    const fs::path path = root_ / relative;
    struct stat file = {};
    if (left_out_.contains(path) || lstat(path.c_str(), &file) != 0) return absl::OkStatus();
    const bool is_folder = S_ISDIR(file.st_mode);
    const bool leads_to_job = is_folder && IsWithin(folder_, path);
    const bool is_environment = is_folder && !leads_to_job && IsEnvironment(path);
    if (!leads_to_job && !is_environment && rules_.Ignores(relative, is_folder))
      return absl::OkStatus();
    // Sockets, pipes and devices cannot be copied.
    if (!is_folder && !S_ISREG(file.st_mode) && !S_ISLNK(file.st_mode)) return absl::OkStatus();

    Entry& entry = *snapshot.add_entries();
    entry.set_path(relative);
    ABSL_RETURN_IF_ERROR(Count(relative, S_ISREG(file.st_mode) ? file.st_size : 0));
    if (is_environment) {
      entry.set_kind(Entry::KIND_ENVIRONMENT);
      entry.set_link_target(path.string());
    } else if (is_folder) {
      entry.set_kind(Entry::KIND_FOLDER);
      return AddFolder(relative + "/");
    } else if (S_ISLNK(file.st_mode)) {
      entry.set_kind(Entry::KIND_LINK);
      entry.set_link_target(LinkTarget(path));
    } else {
      entry.set_kind(Entry::KIND_FILE);
      entry.set_executable((file.st_mode & S_IXUSR) != 0);
      entry.set_modified_ns(absl::ToUnixNanos(absl::TimeFromTimespec(file.st_mtim)));
    }
    return absl::OkStatus();
  }

  // A link to something in the snapshot leads to the run's own copy, and any other to the original.
  std::string LinkTarget(const fs::path& link) const {
    std::error_code ignored;
    const fs::path target =
        (link.parent_path() / fs::read_symlink(link, ignored)).lexically_normal();
    return IsWithin(target, root_) ? target.lexically_relative(link.parent_path()) : target;
  }

  absl::Status Count(const std::string& relative, int64_t size) {
    auto& [bytes, entries] = by_top_[relative.substr(0, relative.find('/'))];
    bytes += size;
    ++entries;
    const bool too_large = (bytes_ += size) > kMaxSnapshotBytes;
    if (!too_large && snapshot.entries_size() <= kMaxSnapshotEntries) return absl::OkStatus();
    const auto worst = std::ranges::max_element(by_top_, {}, [&](const auto& top) {
      return too_large ? top.second.first : top.second.second;
    });
    return absl::ResourceExhaustedError(absl::StrCat(
        root_.string(), " is over the limit of ", too_large ? "1 GiB" : "100,000 files",
        " for a snapshot, mostly because of ", worst->first, ". ", kWayOut));
  }

  fs::path root_;
  fs::path folder_;
  IgnoreRules rules_;
  std::set<fs::path> left_out_;
  int64_t bytes_ = 0;
  // The bytes and entries under each name in the root.
  std::map<std::string, std::pair<int64_t, int64_t>> by_top_;
};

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

// Returns the absolute paths.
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
                                        const std::vector<fs::path>& own, v1::JobSpec& spec) {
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
  IgnoreRules rules;
  rules.Add(ReadFile(root / ".twinrunignore").value_or(""));
  for (const std::string& pattern : spec.exclude()) rules.Add(pattern);

  Lister lister(root, folder, std::move(rules), std::move(left_out));
  ABSL_RETURN_IF_ERROR(lister.AddFolder(""));
  lister.MentionSize();
  ABSL_RETURN_IF_ERROR(SendContents(client, root, lister.snapshot));
  v1::Source source;
  ABSL_ASSIGN_OR_RETURN(*source.mutable_snapshot(), client.PutSnapshot(lister.snapshot));
  source.set_origin(root.string());
  if (folder != root) source.set_subfolder(folder.lexically_relative(root).string());
  source.set_git_commit(GitCommit(folder));
  return source;
}

}  // namespace twinrun
