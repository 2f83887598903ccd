#include "worker/record/written_files.h"

#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "platform/clock.h"
#include "platform/crypto/file_sha256.h"
#include "platform/kinds_of_file.h"
#include "platform/text.h"
#include "worker/inputs/file_use.h"
#include "worker/supervisor/process_tree.h"

namespace twinrun {
namespace {

constexpr int kMostFiles = 100'000;
// A file that has not changed for this long is looked at again only when it is opened, and at the
// end.
constexpr absl::Duration kQuietTime = absl::Minutes(1);
// A file that keeps changing waits this many times as long as its digest took, and a second more.
constexpr int kRestPerDigest = 10;

std::set<fs::path> OpenFiles(pid_t command) {
  std::vector<Descendant> processes = Descendants(command);
  processes.push_back({command, 0});
  std::set<fs::path> paths;
  std::error_code ignored;
  for (const Descendant& process : processes) {
    const fs::path folder = absl::StrCat("/proc/", process.pid, "/fd");
    for (const std::string& name : ListFolder(folder).value_or(std::vector<std::string>()))
      paths.insert(fs::read_symlink(folder / name, ignored));
  }
  return paths;
}

}  // namespace

std::optional<FileStamp> FileStamp::Of(const fs::path& path) {
  struct stat file = {};
  if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return std::nullopt;
  return FileStamp{file.st_size, absl::ToUnixNanos(absl::TimeFromTimespec(file.st_mtim))};
}

WrittenFiles::WrittenFiles(v1::Job job, fs::path home, v1::PartLog& log)
    : job_(std::move(job)), home_(std::move(home)), log_(log) {
  // The events are read again from their start, but overwritten versions cannot be.
  log_.clear_created();
  for (int i = 0; i < log_.written_size(); ++i)
    files_[OriginalPath(job_, log_.written(i).path())] = {log_.written(i).step(), i};
}

bool WrittenFiles::Counts(const fs::path& real) const {
  // A password could be guessed from its digest.
  return !IsWithin(real, home_) && !IsWithin(real, "/dev") && !IsOfTheSystem(real.native()) &&
         !IsCredentials(real.native());
}

void WrittenFiles::NoteCreated(const fs::path& given) {
  const fs::path whole = (given / "").parent_path();
  const fs::path real = RealPath(whole.parent_path()) / whole.filename();
  if (!Counts(real) || std::ssize(created_) == kMostFiles) return;
  for (fs::path above = real; above.has_relative_path(); above = above.parent_path()) {
    if (created_.contains(above)) return;
  }
  created_.insert(real);
}

void WrittenFiles::NoteWritten(const fs::path& given, const Opening& opening) {
  using preload::FileEvent;
  const bool is_reused =
      opening.event == FileEvent::kAppended || opening.event == FileEvent::kUpdated;
  const auto saved = saved_.extract(opening.inode);
  const auto note = [&](const fs::path& real) {
    if (!Counts(real)) return;
    if (std::ssize(files_) == kMostFiles && !files_.contains(real)) {
      is_over_limit_ = true;
      return;
    }
    const bool is_first = !files_.contains(real);
    File& file = files_[real];
    file.step = opening.step;
    file.inode = opening.inode;
    file.is_reused = file.is_reused || is_reused;
    file.untouched = is_first && is_reused ? std::optional(opening.stamp) : std::nullopt;
    file.finished.reset();
    if (saved && opening.event == FileEvent::kMoved) file.finished = saved.mapped();
    file.is_reopened = true;
    file.last_change = SteadyTime();
    busy_.insert(real);
  };
  const fs::path real = RealPath(given);
  std::error_code ignored;
  // A checkpoint is often a folder that is renamed once it is whole.
  fs::is_directory(real, ignored) ? ForEachFileBelow(real, note) : note(real);
}

void WrittenFiles::NoteSaved(const fs::path& given, const Opening& opening) {
  const fs::path real = RealPath(given);
  if (!files_.contains(real) || files_.at(real).finished) {
    // The saving function has put the file in place by system calls of its own.
    if (!files_.contains(real)) NoteCreated(real);
    NoteWritten(real, opening);
  }
  if (files_.contains(real)) files_.at(real).finished = opening.stamp;
  saved_[opening.inode] = opening.stamp;
}

// A library may rename its temporary file by a system call of its own, as safetensors does.
void WrittenFiles::FollowUnseenMoves() {
  // By folder and inode, the steps of the files that have gone.
  std::map<fs::path, std::map<uint64_t, int64_t>> gone;
  for (const fs::path& real : busy_) {
    File& file = files_.at(real);
    if (file.inode == 0 || FileStamp::Of(real)) continue;
    int64_t& step = gone[real.parent_path()][std::exchange(file.inode, 0)];
    step = std::max(step, file.step);
  }
  for (const auto& [folder, steps] : gone) {
    for (const std::string& name : ListFolder(folder).value_or(std::vector<std::string>())) {
      const fs::path real = folder / name;
      struct stat file = {};
      if (lstat(real.c_str(), &file) != 0 || !S_ISREG(file.st_mode) || !steps.contains(file.st_ino))
        continue;
      const auto known = files_.find(real);
      // The run may have used a freed inode again, for a file that is known already.
      if (known != files_.end() && known->second.inode == file.st_ino) continue;
      if (known == files_.end()) NoteCreated(real);
      NoteWritten(real, {preload::FileEvent::kEmptied, steps.at(file.st_ino), file.st_ino});
    }
  }
}

bool WrittenFiles::IsDigested(const File& file, const FileStamp& stamp) const {
  return file.version && FileStamp::Of(log_.written(*file.version)) == stamp;
}

bool WrittenFiles::Digest(const fs::path& real, const FileStamp& stamp, File& file) {
  if (file.finished.value_or(stamp) != stamp && !file.is_reused) return false;
  const absl::Duration start = SteadyTime();
  const absl::StatusOr<std::string> sha256 = FileSha256(real);
  file.next_digest = SteadyTime() + kRestPerDigest * (SteadyTime() - start) + absl::Seconds(1);
  if (!sha256.ok() || FileStamp::Of(real) != stamp) return false;
  // A file that has only grown replaces its last version, and so does any once the log is full.
  if (!file.version || (file.is_reopened && log_.written_size() < kMostFiles)) {
    file.version = log_.written_size();
    log_.add_written()->set_path(NameOfInput(job_, real));
  }
  file.is_reopened = false;
  v1::WrittenFile& version = *log_.mutable_written(*file.version);
  version.set_sha256(*sha256);
  version.set_size(stamp.size);
  version.set_modified_ns(stamp.modified_ns);
  version.set_step(file.step);
  return true;
}

bool WrittenFiles::Look(int64_t steps, pid_t command) {
  FollowUnseenMoves();
  bool has_changed = false;
  std::optional<std::set<fs::path>> open;
  std::erase_if(busy_, [&](const fs::path& real) {
    File& file = files_.at(real);
    const std::optional<FileStamp> stamp = FileStamp::Of(real);
    if (std::exchange(file.seen, stamp) != stamp) {
      if (!file.is_reopened) file.step = std::max(file.step, steps_);
      file.last_change = SteadyTime();
      return false;
    }
    if (!stamp || stamp == file.untouched || IsDigested(file, *stamp))
      return SteadyTime() - file.last_change > kQuietTime;
    if (SteadyTime() < file.next_digest) return false;
    if (!open) open = OpenFiles(command);
    if (!Digest(real, *stamp, file)) return false;
    has_changed = true;
    if (!open->contains(real)) file.finished = stamp;
    return false;
  });
  steps_ = steps;
  return has_changed;
}

void WrittenFiles::Finish(int64_t steps, int64_t latest_ns) {
  FollowUnseenMoves();
  std::erase_if(files_, [&](const auto& one) {
    return one.second.untouched && !created_.contains(one.first) &&
           FileStamp::Of(one.first) == one.second.untouched;
  });
  std::vector<std::string> missed;
  std::set<std::string> lasting;
  for (auto& [real, file] : files_) {
    const std::optional<FileStamp> stamp = FileStamp::Of(real);
    if (!stamp) continue;
    if (!file.is_reopened) file.step = steps;
    if (IsDigested(file, *stamp) ||
        (stamp->modified_ns <= latest_ns && Digest(real, *stamp, file))) {
      lasting.insert(log_.written(file.version.value()).sha256());
    } else {
      missed.push_back(NameOfInput(job_, real));
    }
  }
  // A file that was saved under one name and then renamed is listed under its last.
  std::set<std::string> renamed;
  for (const auto& [real, file] : files_) {
    if (file.version && !FileStamp::Of(real) &&
        lasting.contains(log_.written(*file.version).sha256()))
      renamed.insert(log_.written(*file.version).path());
  }
  auto& written = *log_.mutable_written();
  const auto is_renamed = [&](const v1::WrittenFile& one) { return renamed.contains(one.path()); };
  written.erase(std::remove_if(written.begin(), written.end(), is_renamed), written.end());
  for (auto& [real, file] : files_) file.version.reset();
  for (int i = 0; i < written.size(); ++i)
    files_[OriginalPath(job_, written[i].path())].version = i;

  std::error_code ignored;
  for (const fs::path& real : created_) {
    if (fs::exists(fs::symlink_status(real, ignored))) log_.add_created(NameOfInput(job_, real));
  }
  // A run that repeats the part hides only so many, and checkpoints are what would mislead it.
  std::ranges::stable_partition(*log_.mutable_created(), [](const fs::path& path) {
    return IsCheckpointName(path) || !path.has_extension();
  });
  if (!missed.empty()) {
    log_.add_gaps(
        absl::StrCat("something else changed ", missed[0],
                     missed.size() > 1 ? absl::StrCat(" and ", missed.size() - 1, " more") : "",
                     " after the run had written it, and that version is not listed"));
  }
  if (is_over_limit_) log_.add_gaps("it lists only the first 100,000 files that were written");
}

const v1::WrittenFile* WrittenFiles::Current(const fs::path& real) const {
  const auto file = files_.find(real);
  const std::optional<FileStamp> stamp = FileStamp::Of(real);
  if (file == files_.end() || !stamp || !IsDigested(file->second, *stamp)) return nullptr;
  return &log_.written(file->second.version.value());
}

}  // namespace twinrun
