#include "worker/workspace/kept_files.h"

#include <fcntl.h>

#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"

namespace twinrun {
namespace {

// Each takes one of the worker's descriptors.
constexpr size_t kMostFiles = 80;

}  // namespace

void KeptFiles::Keep(const fs::path& folder) {
  files_.clear();
  std::error_code ignored;
  if (!fs::is_directory(fs::symlink_status(folder, ignored))) return;
  ForEachEntry(folder, [&](std::string_view name, fs::file_type type) {
    if (type != fs::file_type::regular || files_.size() == kMostFiles) return;
    absl::StatusOr<Fd> file = OpenFile(folder / name, O_RDONLY | O_NOFOLLOW);
    if (file.ok()) files_.emplace(name, *std::move(file));
  }).IgnoreError();
}

std::vector<std::string> KeptFiles::names() const {
  const auto names = std::views::keys(files_);
  return {names.begin(), names.end()};
}

void KeptFiles::Provide(const std::vector<std::string>& names, const fs::path& folder) const {
  bool is_whole = MakeFolders(folder).ok();
  for (const std::string& name : names) {
    const auto file = files_.find(name);
    std::error_code ignored;
    is_whole =
        is_whole && file != files_.end() &&
        fs::copy_file(absl::StrCat("/proc/self/fd/", file->second.get()), folder / name, ignored);
  }
  if (!is_whole) RemoveTree(folder);
}

}  // namespace twinrun
