#include "worker/record/loaded_files.h"

#include <algorithm>
#include <set>

#include "platform/crypto/file_sha256.h"
#include "worker/inputs/file_use.h"

namespace twinrun {
namespace {

constexpr int kMostLoaded = 256;
// A copy may take a tenth of the disk's free space.
constexpr uintmax_t kFreeSpacePerByte = 10;

bool HasFinished(const v1::Spool& part) {
  return !part.log().end_unseen() && part.outcome().exit_code() == 0 &&
         part.outcome().signal() == 0;
}

}  // namespace

LoadedFiles::LoadedFiles(Spool& spool) : spool_(spool), job_(spool.AsJob()) {
  for (const fs::path& path : SpoolsBeside(spool)) {
    absl::StatusOr<v1::Spool> state = ReadSpool(path);
    if (path > spool.path() || !state.ok() || state->server() != spool.state().server()) continue;
    const v1::Spool& part = earlier_[path.filename()] = *std::move(state);
    for (const v1::WrittenFile& file : part.log().written()) {
      if (file.step() > 0) written_.emplace(OriginalPath(job_, file.path()), &file);
    }
  }
}

bool LoadedFiles::WasLoaded(const fs::path& real) const {
  const auto path_of = [](const v1::LoadedFile& one) { return one.file().path(); };
  const auto& loaded = spool_.state().log().loaded();
  return !loaded.empty() && std::ranges::count(loaded, NameOfInput(job_, real), path_of) > 0;
}

void LoadedFiles::Keep(const fs::path& real, const FileStamp& stamp,
                       const std::string& known_sha256) {
  if (WasLoaded(real) || spool_.state().log().loaded_size() == kMostLoaded) return;
  const fs::path folder = spool_.path() / "loaded";
  const fs::path copy = folder / "new";
  std::error_code error;
  const bool fits = stamp.size * kFreeSpacePerByte <= fs::space(spool_.path(), error).available;
  const bool is_copied = fits && MakeFolders(folder).ok() && fs::copy_file(real, copy, error);
  std::string sha256 = FileSha256(is_copied ? copy : real).value_or("");
  if (sha256 != known_sha256 && FileStamp::Of(real) != stamp) sha256.clear();
  v1::LoadedFile loaded;
  if (is_copied && !sha256.empty()) {
    fs::rename(copy, folder / sha256, error);
    loaded.set_is_kept(!error);
  }
  RemoveTree(copy);
  v1::WrittenFile& file = *loaded.mutable_file();
  file.set_path(NameOfInput(job_, real));
  file.set_sha256(sha256.empty() ? known_sha256 : sha256);
  file.set_size(stamp.size);
  file.set_modified_ns(stamp.modified_ns);
  v1::PartLog& log = *spool_.state().mutable_log();
  if (file.sha256().empty()) return log.add_gaps(file.path() + " changed before it got a digest");
  *log.add_loaded() = std::move(loaded);
}

void LoadedFiles::NoteRead(const fs::path& real, const FileStamp& stamp) {
  const auto [first, end] = written_.equal_range(real);
  const auto same = std::find_if(
      first, end, [&](const auto& version) { return FileStamp::Of(*version.second) == stamp; });
  if (first != end) {
    Keep(real, stamp, same == end ? "" : same->second->sha256());
  } else if (IsCheckpointName(real) && std::ssize(unknown_) < kMostLoaded) {
    unknown_.emplace(real, stamp);
  }
}

void LoadedFiles::Settle(bool resumes) {
  // A pretrained model is data like any other, and too large to copy for nothing.
  for (const auto& [real, stamp] : unknown_) {
    if (resumes) Keep(real, stamp, "");
  }
  v1::Spool& state = spool_.state();
  std::set<std::string_view> loaded;
  for (const v1::LoadedFile& one : state.log().loaded()) loaded.insert(one.file().sha256());
  const auto is_loaded = [&](const v1::WrittenFile& file) {
    return file.step() > 0 && loaded.contains(file.sha256());
  };
  int64_t largest = 0;
  for (const auto& [name, part] : earlier_) {
    // Another script that starts from a finished run's weights is a run of its own.
    if (!resumes && HasFinished(part) &&
        !std::ranges::equal(part.spec().command(), state.spec().command()))
      continue;
    // Small files, such as a model's configuration, are alike in many runs.
    for (const v1::WrittenFile& file : part.log().written()) {
      if (!is_loaded(file) || file.size() < largest) continue;
      largest = file.size();
      state.set_continues(name);
    }
  }
}

void LoadedFiles::NoteReplaced() {
  std::set<std::string> replaced;
  for (const auto& [name, part] : earlier_) {
    for (const v1::SavedState& state : part.log().states()) {
      for (const v1::WrittenFile& file : state.checkpoints()) {
        if (FileStamp::Of(OriginalPath(job_, file.path())) != FileStamp::Of(file))
          replaced.insert(file.path());
      }
    }
  }
  spool_.state().mutable_log()->mutable_replaced()->Assign(replaced.begin(), replaced.end());
}

}  // namespace twinrun
