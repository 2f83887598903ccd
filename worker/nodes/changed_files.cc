#include "worker/nodes/changed_files.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/time/time.h"
#include "platform/limits.h"

namespace twinrun {
namespace {

using v1::SharedFile;

bool IsOnNetwork(fs::path path) {
  // NFS, Lustre, GPFS, BeeGFS, CephFS, CIFS, SMB2, FUSE, PanFS and WekaFS.
  static constexpr uint32_t kTypes[] = {0x6969,     0x0bd00bd0, 0x47504653, 0x19830326, 0x00c36400,
                                        0xff534d42, 0xfe534d42, 0x65735546, 0xaad7aaea, 0x18031977};
  struct statfs system = {};
  while (statfs(path.c_str(), &system) != 0 && path.has_relative_path()) path = path.parent_path();
  return std::ranges::count(kTypes, static_cast<uint32_t>(system.f_type)) > 0;
}

// Each node makes these for itself, so handing them over would only cost time.
bool IsCache(const fs::path& name) {
  return name == "__pycache__" || name == ".cache" || name == ".triton" || name == ".nv" ||
         name.native().starts_with("torchinductor_");
}

// Opens the folder `path` below `top`, and makes those on the way that are missing.
absl::StatusOr<Fd> OpenBelow(const fs::path& top, const fs::path& path) {
  ABSL_ASSIGN_OR_RETURN(Fd folder, OpenFile(top, O_PATH | O_DIRECTORY));
  for (const fs::path& name : path) {
    mkdirat(folder.get(), name.c_str(), 0777);
    folder = Fd(openat(folder.get(), name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (folder.get() < 0) return FileError("take another node's files into", path);
  }
  return folder;
}

absl::Status PutFile(const Fd& contents, int64_t size, const SharedFile& last, const fs::path& to) {
  ABSL_ASSIGN_OR_RETURN(const Fd file, OpenFile(to, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW,
                                                static_cast<int>(last.mode() & 0777)));
  for (off_t done = 0; done < size;) {
    if (sendfile(file.get(), contents.get(), &done, size - done) <= 0)
      return FileError("write", to);
  }
  const timespec modified = absl::ToTimespec(absl::FromUnixNanos(last.modified_ns()));
  const timespec times[] = {modified, modified};
  futimens(file.get(), times);
  return absl::OkStatus();
}

}  // namespace

ChangedFiles::ChangedFiles(const RunFolder& run) : run_(run), known_(List()) {}

ChangedFiles::Stamp ChangedFiles::StampOf(const fs::path& own) {
  struct stat file = {};
  if (lstat(own.c_str(), &file) != 0) return {};
  if (S_ISDIR(file.st_mode)) return {SharedFile::KIND_FOLDER};
  // Overlayfs takes a character device for a file that has been removed.
  if (S_ISCHR(file.st_mode)) return {};
  const auto kind = S_ISREG(file.st_mode)   ? SharedFile::KIND_FILE
                    : S_ISLNK(file.st_mode) ? SharedFile::KIND_LINK
                                            : SharedFile::KIND_UNSPECIFIED;
  return {kind, file.st_size, absl::ToUnixNanos(absl::TimeFromTimespec(file.st_mtim))};
}

void ChangedFiles::List(const fs::path& path, std::map<fs::path, Stamp>& found) const {
  const bool is_shared = IsWithin(path, run_.root) || IsOnNetwork(path);
  ForEachEntry(run_.Own(path), [&](std::string_view name, fs::file_type type) {
    const fs::path entry = path / name;
    if (IsCache(name) && !IsWithin(run_.root, entry) &&
        !(name == ".cache" && IsWithin(entry, run_.root)))
      return;
    if (is_shared) found[entry] = StampOf(run_.Own(entry));
    if (type == fs::file_type::directory) List(entry, found);
  }).IgnoreError();
}

std::map<fs::path, ChangedFiles::Stamp> ChangedFiles::List() const {
  std::map<fs::path, Stamp> found;
  List(run_.has_view() ? "/" : run_.root, found);
  return found;
}

absl::Status ChangedFiles::Send(const fs::path& path, const Stamp& stamp,
                                absl::FunctionRef<absl::Status(const SharedFile&)> take) const {
  const fs::path own = run_.Own(path);
  SharedFile change;
  change.set_kind(stamp.kind);
  change.set_path((IsWithin(path, run_.root) ? path.lexically_relative(run_.root) : path).native());
  change.set_modified_ns(stamp.modified_ns);
  std::error_code ignored;
  if (stamp.kind == SharedFile::KIND_LINK) change.set_data(fs::read_symlink(own, ignored).native());
  if (stamp.kind != SharedFile::KIND_FILE) return take(change);
  // Another rank of this node may have removed it since.
  const absl::StatusOr<Fd> file = OpenFile(own, O_RDONLY | O_NOFOLLOW);
  if (!file.ok()) return absl::IsNotFound(file.status()) ? absl::OkStatus() : file.status();
  change.set_mode(static_cast<uint32_t>(fs::status(own, ignored).permissions()));
  for (int64_t offset = 0; offset == 0 || change.has_more(); offset += kMaxChunkBytes) {
    ABSL_ASSIGN_OR_RETURN(*change.mutable_data(), ReadAt(*file, own, offset, kMaxChunkBytes));
    change.set_has_more(offset + kMaxChunkBytes < stamp.size);
    ABSL_RETURN_IF_ERROR(take(change));
  }
  return absl::OkStatus();
}

absl::Status ChangedFiles::Collect(absl::FunctionRef<absl::Status(const SharedFile&)> take) {
  std::map<fs::path, Stamp> now = List();
  for (const auto& [path, stamp] : known_) now.try_emplace(path);
  for (const auto& [path, stamp] : now) {
    const auto before = known_.find(path);
    if (before != known_.end() && before->second == stamp) continue;
    // A view's layer also gets unchanged copies of some real files and folders.
    const bool is_copy = run_.has_view() && before == known_.end() && !IsWithin(path, run_.root) &&
                         stamp == StampOf(path);
    if (!is_copy && stamp.kind != SharedFile::KIND_UNSPECIFIED)
      ABSL_RETURN_IF_ERROR(Send(path, stamp, take));
    known_[path] = stamp;
    received_.erase(path);
    written_.erase(path);
    if (!is_copy && stamp.kind == SharedFile::KIND_FILE) written_[path] = round_;
  }
  return absl::OkStatus();
}

absl::Status ChangedFiles::Apply(int node, const SharedFile& change, const fs::path& seen) {
  const fs::path given = change.path();
  if (!given.has_filename() || given != given.lexically_normal() || given == "." ||
      *given.begin() == "..")
    return absl::InvalidArgumentError("another node has sent a file with no proper path");
  const fs::path path = run_.root / given;
  std::pair<Fd, int64_t> contents;
  if (change.kind() == SharedFile::KIND_FILE) {
    auto& [file, size] = arriving_[node];
    if (file.get() < 0) {
      const fs::path part = run_.top / "arriving";
      ABSL_ASSIGN_OR_RETURN(file, OpenFile(part, O_RDWR | O_CREAT | O_EXCL));
      RemoveTree(part);
    }
    ABSL_RETURN_IF_ERROR(WriteAt(file, path, size, change.data()));
    size += std::ssize(change.data());
    if (change.has_more()) return absl::OkStatus();
    contents = std::move(arriving_.extract(node).mapped());
  }
  const Stamp here = StampOf(run_.Own(path));
  const bool was_own = written_.contains(path);
  const bool is_own = (was_own && written_[path] == round_) ||
                      (here.kind == SharedFile::KIND_FILE &&
                       here != (known_.contains(path) ? known_[path] : Stamp()));
  if ((is_own && change.kind() != SharedFile::KIND_REMOVED) ||
      (given.is_absolute() && !run_.has_view()))
    return absl::OkStatus();
  const bool is_gone = change.kind() == SharedFile::KIND_REMOVED;
  std::error_code ignored;
  const fs::path top = run_.has_view() ? seen : run_.root;
  const fs::path below = run_.has_view() ? path.relative_path() : given;
  if (!is_gone || fs::exists(fs::symlink_status(top / below, ignored))) {
    const bool is_folder = change.kind() == SharedFile::KIND_FOLDER;
    ABSL_ASSIGN_OR_RETURN(const Fd folder, OpenBelow(top, is_folder ? below : below.parent_path()));
    const fs::path to = fs::path("/proc/self/fd") / std::to_string(folder.get()) / path.filename();
    if (change.kind() == SharedFile::KIND_FILE) {
      // A rank may still have its own version open, and what it adds must not be lost.
      if (!was_own || here.kind != SharedFile::KIND_FILE) RemoveTree(to);
      ABSL_RETURN_IF_ERROR(PutFile(contents.first, contents.second, change, to));
    } else if (!is_folder) {
      RemoveTree(to);
      if (!is_gone) ABSL_RETURN_IF_ERROR(MakeLink(change.data(), to));
    }
  }
  known_[path] = StampOf(run_.Own(path));
  if (change.kind() != SharedFile::KIND_FILE) written_.erase(path);
  received_.insert(path);
  return absl::OkStatus();
}

bool ChangedFiles::IsAnotherNodes(const fs::path& own) const {
  const fs::path path = run_.has_view() ? "/" / own.lexically_relative(run_.Own("/")) : own;
  return received_.contains(path) && known_.at(path) == StampOf(own);
}

}  // namespace twinrun
