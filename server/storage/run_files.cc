#include "server/storage/run_files.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "platform/limits.h"
#include "platform/node_files.h"
#include "platform/text.h"
#include "recorder/trace/trace_reader.h"

namespace twinrun {
namespace {

absl::Status CheckNameAndOffset(std::string_view name, int64_t offset) {
  const bool plain = std::ranges::all_of(
      name, [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.'; });
  if (name.empty() || name[0] == '.' || !plain) {
    return absl::InvalidArgumentError(
        absl::StrCat("'", name, "' cannot be the name of a run's file"));
  }
  return offset < 0 ? absl::InvalidArgumentError("an offset is negative") : absl::OkStatus();
}

}  // namespace

fs::path RunFiles::Folder(const v1::Run& run) const {
  return Jobs() / run.job() / absl::StrCat(run.plan().name(), ".", run.attempt());
}

void RunFiles::RemoveWeights(const std::string& job) const {
  for (const std::string& attempt : ListFolder(Jobs() / job).value_or(std::vector<std::string>()))
    RemoveTree(Jobs() / job / attempt / trace::kWeightsFile);
}

void RunFiles::RemoveSharedFiles(const v1::Run& run) const {
  for (int node = 0; node < run.nodes_size(); ++node)
    RemoveTree(Folder(run) / (NodePrefix(node) + kSharedFiles));
}

absl::StatusOr<int64_t> RunFiles::FreeBytes() const {
  struct statvfs system = {};
  if (statvfs(home_.c_str(), &system) != 0) return FileError("measure the disk of", home_);
  return static_cast<int64_t>(system.f_bavail * system.f_frsize);
}

absl::Status RunFiles::CheckRoom(int64_t bytes) const {
  // Some network file systems give no figure, and then only a write can tell.
  const absl::StatusOr<int64_t> free = FreeBytes();
  if (limits_.reserve == 0 || !free.ok() || *free - bytes >= limits_.reserve)
    return absl::OkStatus();
  return absl::ResourceExhaustedError(
      "the server's disk is full. An admin can make room with: twinrun gc --keep 30d");
}

absl::Status RunFiles::Append(const v1::Run& run, std::string_view name, int64_t offset,
                              std::string_view bytes) const {
  ABSL_RETURN_IF_ERROR(CheckNameAndOffset(name, offset));
  const bool is_trace = absl::StrContains(name, trace::kFileSuffix);
  const bool is_shared = WithoutNodePrefix(name) == kSharedFiles;
  const int64_t limit = is_shared  ? std::numeric_limits<int64_t>::max()
                        : is_trace ? limits_.trace
                                   : kMaxLogSize;
  if (offset > limit - std::ssize(bytes)) {
    return absl::OutOfRangeError(absl::StrCat(is_trace ? "a trace" : name,
                                              " passed the server's limit of ", ShortSize(limit)));
  }
  ABSL_RETURN_IF_ERROR(CheckRoom(std::ssize(bytes)));
  const fs::path path = Folder(run) / name;
  ABSL_RETURN_IF_ERROR(MakeFolders(path.parent_path()));
  ABSL_ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY | O_CREAT));
  const int64_t size = lseek(file.get(), 0, SEEK_END);
  if (offset > size) {
    return absl::DataLossError(
        absl::StrCat(name, " has ", size, " bytes, so it cannot go on at ", offset));
  }
  bytes.remove_prefix(std::min<size_t>(bytes.size(), size - offset));
  ABSL_RETURN_IF_ERROR(WriteAt(file, path, size, bytes));
  if (fdatasync(file.get()) != 0) return FileError("sync", path);
  // A new file survives a power cut only once the folders above it are synced too.
  for (fs::path above = path; offset == 0 && above != home_ && above.has_relative_path();) {
    above = above.parent_path();
    ABSL_RETURN_IF_ERROR(SyncFolder(above));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> RunFiles::Read(const v1::Run& run, std::string_view name,
                                           int64_t offset, size_t limit) const {
  ABSL_RETURN_IF_ERROR(CheckNameAndOffset(name, 0));
  if (std::error_code error; offset < 0) {
    const auto size = static_cast<int64_t>(fs::file_size(Folder(run) / name, error));
    offset = error ? 0 : std::max<int64_t>(0, size + offset);
  }
  absl::StatusOr<std::string> bytes = ReadFile(Folder(run) / name, offset, limit);
  return absl::IsNotFound(bytes.status()) ? std::string() : bytes;
}

std::vector<std::string> RunFiles::List(const v1::Run& run, std::string_view suffix) const {
  std::vector<std::string> paths;
  const fs::path folder = Folder(run);
  absl::StatusOr<std::vector<std::string>> names = ListFolder(folder);
  if (!names.ok() && !absl::IsNotFound(names.status())) trace::NoteReadFailure();
  for (const std::string& name : std::move(names).value_or(std::vector<std::string>())) {
    if (name.ends_with(suffix)) paths.push_back(folder / name);
  }
  return paths;
}

}  // namespace twinrun
